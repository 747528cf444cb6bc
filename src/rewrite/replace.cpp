#include "rewrite/replace.h"

#include <optional>
#include <ranges>

#include <fmt/format.h>

#include "graph/order.h"
#include "graph/primitives.h"
#include "rewrite/rebuild.h"
#include "support/text.h"
#include "syntax/errors.h"

namespace fusible {
namespace {

bool same_sizes(const Graph& graph, const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [&](const Size& x, const Size& y) { return graph.facts.equal(x, y) == Truth::yes; });
}

/// The stride of an axis of length 1 means nothing.
bool same_layout(const Graph& graph, const TensorType& a, const TensorType& b) {
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.dim(axis) != 1 && graph.facts.equal(a.stride(axis), b.stride(axis)) != Truth::yes) return false;
  }
  return true;
}

class Replacer {
 public:
  Replacer(Graph& graph, const MatchContext& context, const Candidate& match)
      : graph_(graph), match_(match), scope_{context.program, graph, context.options, match.variables} {}

  OrRefusal<Change> apply(const Effects& effects) && {
    if (const NodeId effect = effects.between(match_.nodes.front(), match_.nodes.back())) {
      return crosses_effect(graph_, effect);
    }
    if (auto refusal = check_whole_operators()) return *refusal;

    Builder builder(graph_, match_.nodes.back());
    std::optional<Refusal> refusal = build_replacements(builder);
    change_.added = builder.added();
    if (!refusal) refusal = check_runs_once();
    if (!refusal) refusal = check_order();
    if (!refusal) refusal = check_collectives(effects);
    if (refusal) {
      builder.roll_back(0);
      return *refusal;
    }
    commit();
    return std::move(change_);
  }

 private:
  [[nodiscard]] std::optional<Refusal> check_whole_operators() const {
    for (const NodeId node : match_.nodes) {
      const Source* source = opened_source(graph_, graph_[node]);
      if (source == nullptr || is_view(graph_[node])) continue;
      if (std::ranges::any_of(source->nodes, [&](NodeId part) {
            return graph_.is_live(part) && !graph_[part].inputs.empty() && !is_view(graph_[part]) &&
                   !contains(match_.nodes, part);
          })) {
        return Refusal{fmt::format("it covers only part of {} {}", printable(source->op), quoted_name(graph_, node))};
      }
    }
    return std::nullopt;
  }

  std::optional<Refusal> build_replacements(Builder& builder) {
    const Rule& rule = match_.rule();
    const Source own{.name = fmt::format("{}_{}", rule.name, graph_.source_slots()), .rule = rule.name};
    Rebuilder rebuilder(scope_.program, match_, builder, own);
    const CallHook hook = [&](const Expr& call, std::span<const Datum> arguments) {
      return rebuilder.rebuild(call, arguments);
    };
    std::optional<Refusal> refusal;
    builder.begin_source(own);
    try {
      for (const auto& statement : rule.rewrite) {
        if (const auto* line = std::get_if<Line>(&statement)) {
          build(*line, scope_, builder, hook);
          continue;
        }
        const auto& replacement = std::get<Replacement>(statement);
        const std::vector<Datum> results = build(replacement.value, scope_, builder, hook);
        for (std::size_t i = 0; i < replacement.targets.size(); ++i) {
          const VariableId target = replacement.targets[i];
          if (target)
            pair_up(rule.variables[target.index].name, match_.variables[target.index], results.at(i), builder);
        }
      }
      if (change_.replaced.empty()) refusal = {"it would change nothing"};
    } catch (const Error& error) {
      refusal = {first_message(error)};
    }
    builder.end_source({});
    return refusal;
  }

  void pair_up_items(const std::string& name, const Datum::List& items, const Datum& result, Builder& builder) {
    const auto* results = result.get_if<Datum::List>();
    if (results == nullptr || results->size() != items.size()) {
      throw Error(fmt::format("'{}' has {}, but its replacement {}", name, counted(items.size(), "item"),
                              results == nullptr ? "is no list" : fmt::format("has {}", results->size())));
    }
    for (std::size_t i = 0; i < items.size(); ++i)
      pair_up(fmt::format("{}[{}]", name, i), items[i], (*results)[i], builder);
  }

  void pair_up(const std::string& name, const Datum& target, const Datum& result, Builder& builder) {
    if (target.is_none()) return;  // a name of an absent step
    if (const auto* items = target.get_if<Datum::List>()) return pair_up_items(name, *items, result, builder);
    const ValueId bound = target.value();
    if (!contains(match_.nodes, graph_[bound].producer)) {
      throw Error(fmt::format("'{}' is an input of the match, which a rewrite may not replace", name));
    }
    const TensorType type = graph_.type(bound);
    const ValueId to =
        result.get_if<ValueId>() != nullptr
            ? result.value()
            : builder.add(Primitive::full, {}, {{"shape", type.dims()}, {"value", result}, {"dtype", type.dtype}});
    for (const ValueId from : values_to_replace(bound, graph_.type(to).dtype)) {
      if (from == to) continue;
      if (!fit_type(to, graph_.type(from), contains(builder.added(), graph_[to].producer))) {
        throw Error(fmt::format("'{}' is {}, but its replacement is {}", name, to_string(graph_.type(from)),
                                to_string(graph_.type(to))));
      }
      change_.replaced.emplace_back(from, to);
    }
  }

  /// The values to replace. Under `through cast` they are the casts of `bound`, before or after it, that have the
  /// replacement's type.
  [[nodiscard]] std::vector<ValueId> values_to_replace(ValueId bound, DType dtype) const {
    if (!match_.rule().through_cast || dtype == DType::unknown || graph_.type(bound).dtype == dtype) return {bound};
    for (ValueId value = bound;
         contains(match_.nodes, graph_[value].producer) && is_precision_cast(graph_, *graph_.producer(value));) {
      value = graph_.producer(value)->inputs[0];
      if (graph_.type(value).dtype == dtype && contains(match_.nodes, graph_[value].producer)) return {value};
    }
    std::vector<ValueId> casts;
    for (const NodeId user : graph_[bound].users) {
      if (is_precision_cast(graph_, graph_[user]) && graph_.type(graph_[user].outputs[0]).dtype == dtype) {
        casts.push_back(graph_[user].outputs[0]);
      }
    }
    return casts.empty() ? std::vector{bound} : casts;
  }

  /// Checks the replacement's type against the original's. A new value inherits any element type, shape or strides that
  /// it leaves unknown.
  bool fit_type(ValueId to, const TensorType& wanted, bool is_new) {
    TensorType type = graph_.type(to);
    if (is_new) {
      if (type.dtype == DType::unknown) type.dtype = wanted.dtype;
      if (!type.shape) type.shape = wanted.shape;
      if (type.strides.empty() && graph_.producer(to)->primitive != Primitive::opaque) type.strides = wanted.strides;
    }
    if (type.dtype != wanted.dtype && wanted.dtype != DType::unknown) return false;
    if (wanted.shape &&
        !(type.shape && same_sizes(graph_, *type.shape, *wanted.shape) && same_layout(graph_, type, wanted))) {
      return false;
    }
    if (is_new) graph_.set_type(to, std::move(type));
    return true;
  }

  [[nodiscard]] bool is_replaced(ValueId value) const {
    return std::ranges::count(change_.replaced, value, &std::pair<ValueId, ValueId>::first) != 0;
  }

  /// Refuses a rewrite that builds a matmul, collective or opaque operator while outside readers keep a matched one
  /// alive, since the work would then be done twice.
  [[nodiscard]] std::optional<Refusal> check_runs_once() const {
    const auto is_costly = [&](NodeId node) { return runs_once(graph_[node].primitive); };
    if (std::ranges::none_of(change_.added, is_costly)) return std::nullopt;
    std::vector<NodeId> dying;
    for (const NodeId node : std::views::reverse(match_.nodes)) {
      bool kept = false;
      bool reused = false;
      for (const ValueId value : graph_[node].outputs) {
        for (const NodeId user : graph_[value].users) {
          const bool is_new = contains(change_.added, user);
          reused = reused || is_new;
          kept = kept || (!is_new && !is_replaced(value) && !contains(dying, user));
        }
        kept = kept || (graph_[value].output_count > 0 && !is_replaced(value));
      }
      if (!kept) dying.push_back(node);
      if (kept && !reused && is_costly(node)) {
        return Refusal{fmt::format("{} would run twice: it is also read outside the match", quoted_name(graph_, node))};
      }
    }
    return std::nullopt;
  }

  /// The cycle check: readers of the replaced values must come after the replacements, so no replacement may depend on
  /// one.
  std::optional<Refusal> check_order() {
    std::vector<ValueId> replaced;
    std::vector<ValueId> needed;
    last_ = change_.added.empty() ? NodeId{} : change_.added.back();
    for (const NodeId node : change_.added)
      needed.insert(needed.end(), graph_[node].inputs.begin(), graph_[node].inputs.end());
    for (const auto& [from, to] : change_.replaced) {
      replaced.push_back(from);
      const NodeId producer = graph_[to].producer;
      if (!producer || contains(change_.added, producer)) continue;
      if (std::ranges::any_of(graph_[producer].inputs, [&](ValueId input) { return is_replaced(input); })) {
        return cycle_through(graph_, producer);
      }
      needed.push_back(to);
      needed.insert(needed.end(), graph_[producer].inputs.begin(), graph_[producer].inputs.end());
      if (!last_ || graph_.position(producer) > graph_.position(last_)) last_ = producer;
    }
    if (last_) moved_ = dependents_before(graph_, replaced, change_.added, last_);
    for (const ValueId value : needed) {
      if (value && contains(moved_, graph_[value].producer)) return cycle_through(graph_, graph_[value].producer);
    }
    return std::nullopt;
  }

  /// New nodes are inserted at the end of the match, before the moved ones. Neither may reorder collectives.
  [[nodiscard]] std::optional<Refusal> check_collectives(const Effects& effects) const {
    if (auto refusal = effects.check_moving(moved_, last_)) return refusal;
    const NodeId matched = effects.last_collective(match_.nodes);
    if (!matched || std::ranges::none_of(change_.added, [&](NodeId node) { return may_communicate(graph_[node]); })) {
      return std::nullopt;
    }
    std::vector<NodeId> leaving{matched};
    leaving.insert(leaving.end(), moved_.begin(), moved_.end());
    return effects.check_moving(leaving, match_.nodes.back());
  }

  void commit() {
    if (!moved_.empty()) graph_.move_after(last_, moved_);
    for (const auto& [from, to] : change_.replaced) {
      if (graph_[to].name.empty() && contains(change_.added, graph_[to].producer))
        graph_.set_name(to, graph_[from].name);
      graph_.replace(from, to, change_.added);
    }
    std::vector<NodeId> suspects = change_.added;
    for (const auto& [from, to] : change_.replaced) suspects.push_back(graph_[from].producer);
    for (const NodeId node : std::views::reverse(suspects)) {
      if (graph_.is_live(node)) graph_.remove_if_unused(node);
    }
    std::erase_if(change_.added, [&](NodeId node) { return !graph_.is_live(node); });
  }

  Graph& graph_;
  const Candidate& match_;
  Scope scope_;
  Change change_;
  NodeId last_;
  std::vector<NodeId> moved_;
};

}  // namespace

OrRefusal<Change> replace_match(Graph& graph, const MatchContext& context, const Effects& effects,
                                const Candidate& match) {
  return Replacer(graph, context, match).apply(effects);
}

}  // namespace fusible
