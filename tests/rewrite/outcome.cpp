#include "outcome.h"

#include <random>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "eval/evaluate.h"
#include "fusible/graph_text.h"
#include "fusible/observer.h"
#include "graph/builder.h"
#include "graph/primitives.h"

namespace fusible {
namespace {

std::string nested(const Graph& graph, ValueId value) {
  if (!value) return "none";
  const Node* node = graph.producer(value);
  if (node == nullptr) return graph[value].name;
  if (const Datum* splat = splat_value(graph, value)) return fmt::format("{:g}", splat->number());
  std::string head = node->op.empty() ? std::string(to_string(node->primitive)) : node->op;
  if (node->region) {
    std::vector<std::string_view> members;
    for (const Node& member : node->region->nodes) {
      if (!member.inputs.empty()) members.push_back(to_string(member.primitive));
    }
    head = fmt::format("{}{{{}}}", node->region->rule, fmt::join(members, " "));
  }
  std::vector<std::string> operands;
  for (const ValueId input : node->inputs) operands.push_back(nested(graph, input));
  const auto index = std::ranges::find(node->outputs, value) - node->outputs.begin();
  return fmt::format("{}({}){}", head, fmt::join(operands, ", "),
                     node->outputs.size() > 1 ? fmt::format(".{}", index) : "");
}

struct Setbacks : Observer {
  std::vector<std::string> lines;

  void on_event(const Graph&, const Event& event) override {
    using enum Event::Kind;
    if (event.kind == lost || event.kind == refused || event.kind == declined) {
      lines.push_back(fmt::format("{} {}: {}", to_string(event.kind), event.rule, event.detail));
    } else if (event.kind == pass_off) {
      lines.push_back(event.detail);
    }
  }
  bool wants_steps() const override { return false; }
};

bool can_evaluate(const Graph& graph) {
  return std::ranges::none_of(graph.nodes(), [&](NodeId node) {
    return graph[node].primitive == Primitive::opaque || info(graph[node].primitive).family == Family::collective;
  });
}

}  // namespace

RuleSet rules_of(const std::string& text) { return Context().load_text(text, "rules.fuse", {.standard_rules = false}); }

Graph graph_of(const RuleSet& rules, const std::string& text) { return parse_graph(rules, "graph " + text).graph; }

void expect_sound(const Graph& graph) {
  std::map<ValueId, std::size_t> reads;
  for (const GraphInput& input : graph.inputs()) reads[input.value] = 0;
  for (const NodeId node : graph.nodes()) {
    for (const ValueId input : graph[node].inputs) {
      if (!input) continue;
      ASSERT_TRUE(reads.contains(input)) << node_text(graph, graph[node]) << " reads a value that is not there yet";
      ++reads[input];
    }
    for (const ValueId output : graph[node].outputs) {
      EXPECT_TRUE(reads.emplace(output, 0).second);
      EXPECT_EQ(graph[output].producer, node);
    }
  }
  for (const GraphOutput& output : graph.outputs()) EXPECT_TRUE(reads.contains(output.value));
  for (const auto& [value, count] : reads) EXPECT_EQ(graph[value].users.size(), count);
}

void expect_same_values(const Graph& before, const Graph& after) {
  std::mt19937 engine(1);
  std::vector<Tensor> inputs;
  for (const GraphInput& input : before.inputs()) {
    const TensorType& type = before.type(input.value);
    std::vector<std::int64_t> shape;
    for (const Size& dim : type.dims()) shape.push_back(dim.constant().value_or(8));
    Tensor& tensor = inputs.emplace_back(type.dtype, shape);
    for (std::int64_t i = 0; i < tensor.count(); ++i) tensor.set(i, std::uniform_real_distribution(0.1, 1.0)(engine));
  }
  const std::vector<Tensor> expected = evaluate(before, inputs);
  const std::vector<Tensor> found = evaluate(after, inputs);
  ASSERT_EQ(found.size(), expected.size());
  for (std::size_t i = 0; i < found.size(); ++i) {
    EXPECT_EQ(found[i].dtype(), expected[i].dtype());
    EXPECT_EQ(found[i].shape(), expected[i].shape());
    EXPECT_THAT(found[i].elements(), testing::Pointwise(testing::NanSensitiveDoubleNear(1e-5), expected[i].elements()));
  }
}

Outcome rewritten(const std::string& rules, const std::string& graph, RewriteOptions options, bool keeps_values) {
  const RuleSet rule_set = rules_of(rules);
  const Graph before = graph_of(rule_set, graph);
  Setbacks setbacks;
  options.observer = &setbacks;
  Outcome outcome{.result = rewrite(before, rule_set, options)};
  const Graph& after = outcome.result.graph;
  expect_sound(after);
  if (keeps_values && can_evaluate(before) && can_evaluate(after)) expect_same_values(before, after);
  std::vector<std::string> outputs;
  for (const GraphOutput& output : after.outputs()) outputs.push_back(nested(after, output.value));
  outcome.outputs = fmt::format("{}", fmt::join(outputs, "; "));
  outcome.setbacks = std::move(setbacks.lines);
  return outcome;
}

std::size_t count_matches(const std::string& rules, const std::string& graph) {
  const RuleSet rule_set = rules_of(rules);
  return find_matches(graph_of(rule_set, graph), rule_set).size();
}

}  // namespace fusible
