#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "lang/program.h"
#include "match/signature.h"

// The compiled form of a rule's `match`, with every op and pattern inlined. All uses of a name share one term, so terms
// form a DAG. An op's spellings stay alternatives, one *frame* each, rather than being multiplied out.
namespace fusible {

using TermId = Id<struct TermTag>;
using CallId = Id<struct CallTag>;
using FrameId = Id<struct FrameTag>;

/// A sum or product with more operands is matched by bipartite matching, not by backtracking.
constexpr std::size_t max_chain_leaves = 6;

struct TypeTerms {
  const TypePattern* pattern = nullptr;
  TermId dtype;
  std::vector<TermId> dims;
  std::vector<TermId> strides;
};

struct Term {
  enum class Kind : std::uint8_t {
    name,       // fits anything, or what `inner` fits
    literal,    // a number, a string, a type or `none`
    computed,   // an expression that is evaluated once its names are bound
    list,       // of `operands`
    primitive,  // on `operands`, with `attributes`
    result,     // result `index` of `call`
    operation,  // any primitive of `root_primitives`, whose operands fit the one list in `operands`
    each,       // the list of loop `index`
    steps,      // the last step of loop `index`
  };

  Kind kind = Kind::name;
  FrameId frame;
  const Span* span = nullptr;
  const Expr* expr = nullptr;  // what a computed or primitive term came from

  std::string_view name;
  TermId inner;
  bool is_const = false;
  bool is_parameter = false;
  std::optional<TypeTerms> type;

  const Datum* literal = nullptr;

  Primitive primitive = Primitive::opaque;
  std::vector<TermId> operands;
  std::vector<TermId> attributes;  // one for each of the primitive's; none where it is free
  TermId op;                       // of an operation: its primitive's name
  bool folds = false;              // the operation is a whole tree of its primitive, and the list is the leaves

  CallId call;
  std::size_t index = 0;

  // Filled in by `derive_needs` and `choose_postponed`.
  Signature needs;                    // what must lie upstream of a value that it fits
  PrimitiveSet root_primitives = 0;   // what the node that it fits may be
  PrimitiveSet primitives_below = 0;  // what any node under it may be
  int height = 0;
  bool may_fold = false;  // the graph may have constant-folded it, as with `1 / sqrt(2)`
  /// Its operands have too many orders to try them all: see matcher_postponed.cpp.
  bool is_postponed = false;
  std::vector<TermId> shared;  // if anything is postponed: the names in it that other parts of the rule read too

  [[nodiscard]] bool is_loop() const { return kind == Kind::each || kind == Kind::steps; }
};

/// A scope of names: the rule itself, or one alternative of a call, such as one spelling of an op.
struct PatternFrame {
  CallId call;                         // none for the rule
  const Spelling* spelling = nullptr;  // null for the rule and for an optional step
  std::vector<TermId> variables;
  std::vector<TermId> results;
  std::vector<TermId> roots;  // the lines that nothing reads
};

struct CallSite {
  enum class Kind : std::uint8_t {
    definition,  // a frame for each spelling
    optional,    // two frames: present, then absent
    foreign,     // no frames
  };

  Kind kind = Kind::definition;
  FrameId frame;  // where it stands
  const Expr* expr = nullptr;
  DefinitionId definition;
  std::vector<TermId> arguments;  // one for each parameter. Of an optional step: all but the first
  std::vector<FrameId> frames;
};

/// A `for`. The names after it and the body's terms are one range, and so are the body's calls.
struct Loop {
  TermId body;
  const Expr* filter = nullptr;
  std::vector<TermId> names;  // none for `_`
  std::vector<TermId> lists;
  TermId carried;
  TermId start;
  std::vector<TermId> shared;  // the other names in the body
  std::size_t first_term = 0;
  std::size_t end_term = 0;
  std::size_t first_call = 0;
  std::size_t end_call = 0;

  [[nodiscard]] bool has(CallId call) const { return call.index >= first_call && call.index < end_call; }
};

struct Pattern {
  RuleId id;
  const Rule* rule = nullptr;
  std::vector<Term> terms;
  std::vector<CallSite> calls;
  std::vector<PatternFrame> frames;  // the rule's is first
  std::vector<Loop> loops;
  std::vector<std::vector<TermId>> guard_names;  // for each guard of the rule
  std::vector<const Expr*> preconditions;        // what its guards ask of the options and the target alone
  Signature needs;                               // of the first root
  PrimitiveSet root_primitives = 0;
  bool calls_extern_fn = false;  // which may look anywhere in the graph
  bool has_postponed = false;
  std::size_t longest_chain = 0;  // of those that are postponed, in leaves

  const Term& operator[](TermId id) const { return terms[id.index]; }
  const CallSite& operator[](CallId id) const { return calls[id.index]; }
  const PatternFrame& operator[](FrameId id) const { return frames[id.index]; }
  [[nodiscard]] const Loop& loop_of(TermId id) const { return loops[(*this)[id].index]; }
  [[nodiscard]] const PatternFrame& top() const { return frames.front(); }
  /// The term that a name stands for, through any further names.
  [[nodiscard]] TermId innermost(TermId id) const;
  [[nodiscard]] std::vector<TermId> names_in(const Expr& expr, FrameId frame) const;
};

/// Throws `Error` if the rule is too large when written out. A term whose operands have more orders than `most_orders`
/// is postponed.
Pattern compile_pattern(const Program& program, RuleId rule, double most_orders = 50'000);

/// Fills in what is derived from the terms.
void derive_needs(const Program& program, Pattern& pattern);
void choose_postponed(Pattern& pattern, double most_orders);

}  // namespace fusible
