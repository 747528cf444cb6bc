#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fusible/context.h"
#include "fusible/graph.h"

namespace fusible {

class Observer;

enum class Action : std::uint8_t { fuse, rewrite };

/// Judges a region before it is committed. It returns the reason to decline it, or nothing.
using RegionCheck = std::function<std::optional<std::string>(const Graph& graph, const Node& region)>;

struct RewriteOptions {
  Attributes options;                 // values for the rule files' `option`s
  std::string pipeline;               // empty for the one that the rule files choose
  std::vector<std::string> disabled;  // passes and rules
  std::string target = "cpu";         // what guards see as `target.arch`
  RegionCheck check_region;
  Observer* observer = nullptr;
  bool list_edits = true;  // a host that takes the rewritten graph needs none
};

/// One place where a rule fits, as `find_matches` gives it.
struct Match {
  std::string rule;
  Action action = Action::fuse;
  std::vector<NodeId> nodes;      // in order
  std::vector<std::string> uses;  // one entry for each instance of an op or pattern
  std::map<std::string, Datum, std::less<>> bindings;

  /// What a name of the rule bound: a value, a size, a type, an attribute, or none. A `const` name that bound a
  /// constant with one value gives that number. Throws `Error` if the rule has no such name.
  const Datum& operator[](std::string_view name) const;
};

/// Every match of every rule in the order of preference, overlapping ones too. It changes nothing.
std::vector<Match> find_matches(const Graph& graph, const RuleSet& rules, const RewriteOptions& options = {});

/// A reference to a value in the host's own graph: an input, or a result of one of its operators or of an added one.
struct HostValue {
  enum class Kind : std::uint8_t { absent, input, result, added };
  Kind kind = Kind::absent;
  /// The position of an input, the tag of a host's operator, or the `id` of an added one.
  std::uint64_t owner = 0;
  std::size_t index = 0;  // among the operator's results
  ValueId value;          // in the rewritten graph
};

struct AddedOp {
  std::uint64_t id = 0;  // distinct over all edits
  std::string op;        // a foreign operator, a primitive, or "region"
  std::vector<HostValue> inputs;
  Attributes attributes;
  std::vector<TensorType> results;
  NodeId node;  // in the rewritten graph
};

/// One applied match, for a host to replay on its own graph: add, replace, then remove. An added operator goes on
/// reading a value that its own edit replaces.
struct Edit {
  struct Replacement {
    HostValue from;
    HostValue to;
  };
  std::string rule;
  Action action = Action::fuse;
  std::vector<AddedOp> added;
  std::vector<Replacement> replaced;
  std::vector<std::uint64_t> removed;    // tags of the host's operators that nothing reads any more
  std::vector<std::uint64_t> withdrawn;  // likewise, ids of operators that earlier edits added
};

/// What a rewrite did: the matches that were applied or declined, and the time of each pass.
struct Report {
  /// The time of the part of the graph that a match affects, with the match applied and without it.
  struct Microseconds {
    double with = 0;  // infinite if there is no kernel
    double without = 0;
    bool is_measured = false;
  };
  struct Applied {
    std::string rule;
    Action action = Action::fuse;
    std::string pass;
    std::vector<std::string> nodes;  // the user's names
    std::vector<std::string> uses;
    std::optional<Microseconds> microseconds;  // if `check_region` is a back end's
  };
  struct Declined {
    std::string rule;
    std::vector<std::string> nodes;
    std::string reason;
    std::optional<Microseconds> microseconds;
  };
  struct Pass {
    std::string name;
    bool enabled = true;
    int rounds = 0;
    int matches = 0;
    double seconds = 0;
  };
  struct Seconds {
    double rules = 0;
    double load = 0;
    double rewrite = 0;
    double save = 0;
  };
  /// The work of one rank in a tensor-parallel graph: what its collectives send, and what its norms read.
  struct Load {
    Size bytes_sent;
    Size bytes_normalized;
  };
  struct PerRank {
    Load before;
    Load after;
  };

  std::vector<Applied> matches;
  std::vector<Declined> declined;
  std::vector<Pass> passes;
  std::string fingerprint;
  Seconds seconds;
  std::optional<PerRank> per_rank;  // if the graph has collectives

  [[nodiscard]] int count(std::string_view rule) const;
};

std::string to_json(const Report& report);

struct RewriteResult {
  Graph graph;
  std::vector<Edit> edits;
  Report report;
};

/// Runs the pipeline. Ids of `graph` stay valid in the result.
RewriteResult rewrite(Graph graph, const RuleSet& rules, const RewriteOptions& options = {});

/// A hash of all that decides a rewrite besides the graph: rules, imports, options, target and Fusible's version.
std::string fingerprint(const RuleSet& rules, const RewriteOptions& options = {});

}  // namespace fusible
