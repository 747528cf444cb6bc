// A call of an extern op matches the host's operator of that name, whether it is opaque or was decomposed into
// primitives.

#include <algorithm>

#include "match/matcher.h"

namespace fusible {

std::vector<ValueId> current_operands(const Graph& graph, const Source& source) {
  std::vector<ValueId> operands = source.inputs;
  for (ValueId& operand : operands) {
    // What a rewrite builds may go on reading the value that it replaces.
    const auto reads = [&](NodeId node) { return std::ranges::count(graph[node].inputs, operand) != 0; };
    if (std::ranges::none_of(source.nodes, reads)) operand = graph.resolve(operand);
  }
  return operands;
}

void Matcher::match_foreign(TermId id, ValueId value, Next next) {
  const Term& term = pattern_[id];
  const CallSite& call = pattern_[term.call];
  const Foreign*& bound = foreigns_[term.call.index];
  keeps_footprint_ = false;
  if (bound != nullptr) {
    if (term.index < bound->outputs.size()) find_same(id, bound->outputs[term.index], value, next);
    return;
  }
  bool found = false;
  const auto visit = [&](const Foreign& foreign) {
    found = true;
    bound = &foreign;
    cover(foreign.nodes, [&] { match_arguments(call, foreign, 0, next); });
    bound = nullptr;
  };
  find_foreign(id, value, visit);
  if (!found && reports_failures()) forgive_foreign(id, value, visit, next);
}

/// Looks through views for a call of the term's operator that yields the value.
void Matcher::find_foreign(TermId id, ValueId value, FunctionRef<void(const Foreign&)> visit) {
  const Term& term = pattern_[id];
  const std::string& op = context_.program[pattern_[term.call].definition].name;
  through_views(value, [&](ValueId at) {
    const Node* node = graph_.producer(at);
    if (node == nullptr || node->primitive == Primitive::region) return;
    Foreign foreign;
    std::vector<ValueId> operands;
    if (node->op == op) {
      foreign = {node->inputs, node->outputs, &node->attributes, {&graph_[at].producer, 1}};
    } else if (node->source && graph_[node->source].op == op) {
      const Source& source = graph_[node->source];
      operands = current_operands(graph_, source);
      foreign = {operands, source.outputs, &source.attributes, source.nodes};
    }
    if (term.index < foreign.outputs.size() && foreign.outputs[term.index] == at) visit(foreign);
  });
}

/// Near misses of an extern op: the graph has another operator here, or an extra node before the right one.
void Matcher::forgive_foreign(TermId id, ValueId value, FunctionRef<void(const Foreign&)> visit, Next next) {
  const ValueId source = skipped(value);
  fail({.kind = Kind::other_value, .term = id, .value = source}, next);
  const Node* node = graph_.producer(source);
  if (!can_forgive() || node == nullptr || node->primitive == Primitive::region) return;
  if (node->primitive == Primitive::opaque) {
    fail({.kind = Kind::other_operator, .term = id, .value = source},
         [&] { visit({node->inputs, node->outputs, &node->attributes, {&graph_[source].producer, 1}}); });
  }
  if (graph_[source].producer == roots_.back()) return;
  for (const ValueId operand : node->inputs) {
    if (operand)
      fail({.kind = Kind::extra_node, .term = id, .value = source}, [&] { find_foreign(id, operand, visit); });
  }
}

void Matcher::match_arguments(const CallSite& call, const Foreign& foreign, std::size_t parameter, Next next) {
  if (parameter == call.arguments.size()) {
    next();
    return;
  }
  const auto rest = [&] { match_arguments(call, foreign, parameter + 1, next); };
  const Definition& op = context_.program[call.definition];
  const Parameter& declared = op.parameters[parameter];
  const TermId argument = call.arguments[parameter];
  const std::optional<std::size_t> position = input_position(op, parameter);

  if (declared.mode == Parameter::Mode::out) {
    rest();
  } else if (declared.is_variadic) {
    const auto operands = foreign.inputs.subspan(std::min(*position, foreign.inputs.size()));
    const Term& list = pattern_[pattern_.innermost(argument)];
    if (list.kind == Term::Kind::list && list.operands.size() == operands.size()) {
      match_each(list.operands, operands, rest);
    } else if (list.kind == Term::Kind::each) {
      if (std::ranges::count(operands, ValueId{}) == 0) match_list(argument, operands, false, rest);
    } else {
      match_datum(argument, Datum::List(operands.begin(), operands.end()),
                  {.value = foreign.outputs[0], .attribute = declared.name}, rest);
    }
  } else if (position && *position < foreign.inputs.size() && foreign.inputs[*position]) {
    match(argument, foreign.inputs[*position], rest);
  } else {
    Datum held = (*foreign.attributes)[declared.name];
    if (held.is_none() && declared.fallback) held = compute(*declared.fallback, scope_of(pattern_[argument].frame));
    match_datum(argument, held, {.value = foreign.outputs[0], .attribute = declared.name}, rest);
  }
}

}  // namespace fusible
