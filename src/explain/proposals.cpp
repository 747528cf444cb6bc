#include "explain/proposals.h"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "explain/uses.h"
#include "graph/primitives.h"
#include "graph/scalar.h"
#include "lang/node_printer.h"
#include "match/matcher.h"
#include "support/text.h"

namespace fusible {
namespace {

/// The text of a call of the node's primitive on `arguments`, with its axis and any attribute that is not the default.
std::string step_text(const Node& node, std::vector<std::string> arguments, bool optional) {
  for (const AttributeInfo& attribute : info(node.primitive).attributes) {
    const Datum& held = node.attributes[attribute.name];
    if (attribute.is_axis || (attribute.fallback && held != *attribute.fallback)) {
      arguments.push_back(fmt::format("{}={}", attribute.name, to_string(held)));
    }
  }
  return fmt::format("{}{}({})", to_string(node.primitive), optional ? "?" : "", fmt::join(arguments, ", "));
}

Span point_at(const Span& span, std::size_t offset) {
  return {span.file, static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(offset)};
}

bool has_boundary(Primitive primitive) {
  using enum Primitive;
  return is_comparison(primitive) || primitive == min || primitive == max || primitive == select || primitive == slice;
}

/// Whether the node is `max(x, 0)` of an `x` that cannot be negative.
bool is_redundant_clamp(const Graph& graph, const Node& node) {
  using enum Primitive;
  const auto is_zero = [&](ValueId input) { return equals_literal(graph, input, 0); };
  const auto is_never_negative = [&](ValueId input) {
    const Node* maker = graph.producer(input);
    return maker != nullptr && is_float(graph.type(input).dtype) &&
           std::ranges::count(std::array{abs, exp, exp2, sqrt, sigmoid}, maker->primitive) != 0;
  };
  return node.primitive == max && std::ranges::any_of(node.inputs, is_zero) &&
         std::ranges::any_of(node.inputs, is_never_negative);
}

/// Whether the two are one constant, written to six digits or more.
bool agree_to_six_digits(const Datum* written, const Datum* held) {
  if (written == nullptr || held == nullptr) return false;
  const std::optional<double> a = constant_number(*written);
  const std::optional<double> b = constant_number(*held);
  return a && b && std::abs(*a - *b) < 1e-5 * std::abs(*a);
}

/// Proposes edits for one mismatch. A `rewrite` rule discards the nodes that it matches, so it is never offered a
/// wildcard or an optional step: the replacement would silently lose that part.
class Proposer {
 public:
  explicit Proposer(const Finding& finding)
      : miss_(finding.match),
        pattern_(*miss_.pattern),
        graph_(*finding.graph),
        mismatch_(*finding.mismatch()),
        term_(pattern_[mismatch_.term]),
        span_(*term_.span),
        node_(mismatch_.value ? graph_.producer(mismatch_.value) : nullptr),
        fuses_(miss_.rule().action == Action::fuse) {}

  std::vector<Proposal> propose() && {
    using enum Mismatch::Kind;
    const Mismatch::Kind kind = mismatch_.kind;
    if (kind == constant) free_constant();
    if (kind == not_constant && span_.text().starts_with("const"))
      add("let it be any value", span_, std::string(term_.name));
    if (kind == attribute || kind == axis) change_attribute();
    if (kind == type || kind == shape || kind == layout) change_type();
    if (kind == other_operator && term_.kind == Term::Kind::primitive) change_operator();
    if (kind == extra_node) add_step(span_, *node_);
    if (kind == missing_node && fuses_ && !runs_once(term_.primitive)) make_optional();
    if (kind == repeated_name) split_repeated_name();
    if (kind == operand_count && fuses_) change_operands();
    return std::move(edits_);
  }

 private:
  void add(std::string summary, const Span& span, std::string text, std::optional<Alteration> alters = {}) {
    edits_.push_back(
        {{.summary = std::move(summary), .span = span, .text = std::move(text)}, alters.value_or(alteration())});
  }

  /// What any edit that removes this mismatch must change.
  [[nodiscard]] Alteration alteration() const {
    using enum Mismatch::Kind;
    const auto of_step = [](Primitive primitive, bool has_number) {
      return has_boundary(primitive) ? Alteration::boundary : has_number ? Alteration::number : Alteration::step;
    };
    const auto of_extra = [&](const Node& step) {
      const auto is_number = [&](ValueId input) { return input && splat_value(graph_, input) != nullptr; };
      if (is_redundant_clamp(graph_, step)) return Alteration::step;
      return of_step(step.primitive, std::ranges::any_of(step.inputs, is_number));
    };
    const auto is_literal = [&](TermId operand) { return pattern_[pattern_.innermost(operand)].literal != nullptr; };
    if (const ValueId step = step_between(graph_, mismatch_)) return of_extra(*graph_.producer(step));
    switch (mismatch_.kind) {
      case constant:
        return of_step(mismatch_.reader ? graph_[mismatch_.reader].primitive : Primitive::opaque,
                       !agree_to_six_digits(term_.literal, splat_value(graph_, mismatch_.value)));
      case attribute:
        return of_step(node_ != nullptr ? node_->primitive : Primitive::opaque, true);
      case other_operator:
        return of_step(term_.primitive, false);
      case extra_node:
        return of_extra(*node_);
      case missing_node:
        return of_step(term_.primitive, std::ranges::any_of(term_.operands, is_literal));
      default:
        return Alteration::step;
    }
  }

  [[nodiscard]] std::string fresh_name(std::string name) const {
    while (std::ranges::count(pattern_.terms, name, &Term::name) != 0) name += '2';
    return name;
  }

  [[nodiscard]] std::span<const Expr> operands() const {
    return std::span(std::get<Expr::Call>(term_.expr->form).arguments)
        .first(std::min(term_.operands.size(), info(term_.primitive).operands.size()));
  }

  [[nodiscard]] std::vector<std::string> operand_texts() const {
    std::vector<std::string> texts;
    for (const Expr& operand : operands()) texts.emplace_back(operand.span.text());
    return texts;
  }

  /// The name of the term's operator, or its symbol.
  [[nodiscard]] Span operator_span() const {
    const std::string_view name = to_string(term_.primitive);
    const std::string_view symbol = infix_symbol(term_.primitive);
    const bool is_infix = !symbol.empty() && !span_.text().starts_with(std::string(name) + "(");
    const std::size_t begin =
        span_.file->text.find(is_infix ? symbol : name, is_infix ? operands()[0].span.end : span_.begin);
    Span span = point_at(span_, begin);
    span.end += static_cast<std::uint32_t>(is_infix ? symbol.size() : name.size());
    return begin < span_.end ? span : Span{};
  }

  void free_constant() {
    const bool is_splat = splat_value(graph_, mismatch_.value) != nullptr;
    // An op is one formula, with no free constant.
    if (fuses_ && !pattern_[term_.frame].call) {
      add(is_splat ? "let it be any constant" : "let it be any value", span_,
          (is_splat ? "const " : "") + fresh_name("c"));
    }
    const std::string found = describe(graph_, mismatch_.value);
    if (is_splat && !give_parameter(found)) add("ask for the graph's constant", span_, found);
  }

  void change_attribute() {
    const std::string found = to_string(mismatch_.found);
    const std::string summary = fmt::format("ask for {}={}", mismatch_.attribute, found);
    if (term_.expr == nullptr) {  // a primitive's default
      add_argument(summary, span_, mismatch_.attribute, found);
    } else if (!give_parameter(found)) {
      add(summary, span_, found);
    }
  }

  /// If the term is the default of an op's parameter, the call can give another value.
  bool give_parameter(const std::string& value) {
    const CallId call = pattern_[term_.frame].call;
    if (!call) return false;
    for (const TermId parameter : pattern_[call].arguments) {
      const std::string_view name = pattern_[parameter].name;
      if (pattern_[parameter].inner != mismatch_.term) continue;
      add_argument(fmt::format("ask for {}={}", name, value), pattern_[call].expr->span, name, value);
      return true;
    }
    return false;
  }

  void add_argument(const std::string& summary, const Span& call, std::string_view name, const std::string& value) {
    if (call.text().ends_with(')')) add(summary, point_at(call, call.end - 1), fmt::format(", {}={}", name, value));
  }

  void change_type() {
    const TypePattern& type = *term_.type->pattern;
    if (mismatch_.kind == Mismatch::Kind::type && type.dtype &&
        std::holds_alternative<Expr::Literal>(type.dtype->form)) {
      const std::string_view found = to_string(graph_.type(mismatch_.value).dtype);
      add(fmt::format("ask for {}", found), type.dtype->span, std::string(found));
    }
    const auto colon = static_cast<std::uint32_t>(type.span.file->text.rfind(':', type.span.begin));
    if (fuses_) add("leave the type out", {type.span.file, colon, type.span.end}, "");
  }

  void change_operator() {
    if (node_->primitive == Primitive::opaque) return;
    const std::string summary = "ask for the graph's operator";
    if (const Span written = operator_span(); written.file) {
      const bool is_infix = written.text() == infix_symbol(term_.primitive);
      const std::string_view found = is_infix ? infix_symbol(node_->primitive) : to_string(node_->primitive);
      if (!found.empty()) add(summary, written, std::string(found));
    }
    std::vector<std::string> arguments = operand_texts();
    add(summary, span_, step_text(*node_, arguments, false));
    std::ranges::reverse(arguments);
    if (arguments.size() == 2) add(summary, span_, step_text(*node_, arguments, false));
  }

  /// Adds free operands or drops some, at either end.
  void change_operands() {
    std::vector<std::string> texts;
    for (const TermId operand : term_.operands) texts.emplace_back(pattern_[operand].span->text());
    for (const bool at_front : {false, true}) {
      std::vector<std::string> arguments = texts;
      if (at_front) std::ranges::reverse(arguments);
      arguments.resize(node_->inputs.size(), "_");
      if (at_front) std::ranges::reverse(arguments);
      add(fmt::format("ask for {}", counted(arguments.size(), "operand")), span_, step_text(*node_, arguments, false));
    }
  }

  void add_step(const Span& span, const Node& step) {
    const Rule& rule = miss_.rule();
    if (!fuses_ && !rule.through_cast && is_precision_cast(graph_, step)) {
      const std::size_t keyword = rule.extent.file->text.rfind("rewrite", rule.extent.end);
      const Span before = point_at(rule.extent, keyword);
      add("look through casts", before,
          "through cast\n" + std::string(static_cast<std::size_t>(before.column() - 1), ' '), Alteration::rounding);
    }
    if (!fuses_ || step.primitive == Primitive::opaque) return;
    for (std::size_t position = 0; position < step.inputs.size(); ++position) {
      std::vector<std::string> arguments;
      for (const ValueId input : step.inputs)
        arguments.push_back(splat_value(graph_, input) != nullptr ? describe(graph_, input) : "_");
      arguments[position] = span.text();
      // An optional step stands for its first operand.
      if (info(step.primitive).commutative) std::swap(arguments[0], arguments[position]);
      const bool optional = position == 0 || info(step.primitive).commutative;
      add(optional ? "add an optional step" : "add the step", span, step_text(step, arguments, optional));
    }
  }

  void make_optional() {
    const std::string summary = "make the step optional";
    const std::string_view name = to_string(term_.primitive);
    const std::vector<std::string> texts = operand_texts();
    if (const Span written = operator_span(); written.text() == name) {
      add(summary, point_at(span_, written.end), "?");
    } else {
      add(summary, span_, fmt::format("{}?({})", name, fmt::join(texts, ", ")));
    }
    if (texts.size() != 2) return;
    if (info(term_.primitive).commutative) add(summary, span_, fmt::format("{}?({}, {})", name, texts[1], texts[0]));
    add("leave the step out", span_, fmt::format("({})", texts[1]));
  }

  void split_repeated_name() {
    std::vector<Span> uses = uses_of_name(miss_, mismatch_.term);
    std::ranges::reverse(uses);
    if (const ValueId step = step_between(graph_, mismatch_)) {
      for (const Span& use : uses) add_step(use, *graph_.producer(step));
    }
    if (!fuses_) return;
    for (const Span& use : uses)
      add("give the second value a name of its own", use, fresh_name(std::string(term_.name)));
  }

  const Candidate& miss_;
  const Pattern& pattern_;
  const Graph& graph_;
  const Mismatch& mismatch_;
  const Term& term_;
  const Span& span_;
  const Node* node_;
  bool fuses_;
  std::vector<Proposal> edits_;
};

Fix outrank(const Rule& rule, const Rule& winner) {
  const std::size_t brace = rule.span.file->text.find('{', rule.span.end);
  return {.summary = fmt::format("give it a higher priority than '{}'", winner.name),
          .span = {rule.span.file, rule.span.end, static_cast<std::uint32_t>(brace)},
          .text = fmt::format(" priority {} ", std::int64_t{winner.priority} + 1)};
}

}  // namespace

std::vector<Proposal> propose_edits(const Program& program, const Finding& finding) {
  if (finding.winner && !finding.rule().is_standard)
    return {{outrank(finding.rule(), program[finding.winner]), Alteration::rounding}};
  if (finding.match.forgiven.size() != 1 || !finding.mismatch()->term) return {};
  return Proposer(finding).propose();
}

}  // namespace fusible
