#include "fusible/graph_text.h"

#include <gmock/gmock.h>

#include "fusible/graph_builder.h"
#include "fusible/onnx.h"
#include "golden.h"
#include "syntax/format.h"

namespace fusible {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

const Context& standard_context() {
  static const Context context;
  return context;
}

GraphFile graph_from(const std::string& text) { return parse_graph(standard_context().rules(), text); }

/// What a value is, with no names or ids, as a hash of all that it is computed from.
class Structure {
 public:
  explicit Structure(const Graph& graph) {
    for (const GraphInput& input : graph.inputs())
      hashes_[input.value] = hash(std::to_string(hashes_.size()) + to_string(graph.type(input.value)));
    for (const NodeId id : graph.nodes()) add(graph, graph[id]);
    for (const GraphOutput& output : graph.outputs()) outputs.emplace_back(output.name, hashes_.at(output.value));
  }
  std::vector<std::pair<std::string, std::size_t>> outputs;

 private:
  static std::size_t hash(const std::string& text) { return std::hash<std::string>()(text); }

  void add(const Graph& graph, const Node& node) {
    std::string text = std::string(to_string(node.primitive)) + node.op + std::to_string(node.has_effects);
    for (const ValueId input : node.inputs) text += " " + std::to_string(input ? hashes_.at(input) : 0);
    for (const auto& [name, datum] : node.attributes) text += " " + name + to_string(datum);
    if (node.region) {
      text += node.region->rule;
      for (const auto& output : Structure(region_graph(graph, node)).outputs) text += std::to_string(output.second);
    }
    for (const ValueId output : node.outputs) {
      if (output) hashes_[output] = hash(text += to_string(graph.type(output)));
    }
  }

  std::map<ValueId, std::size_t> hashes_;
};

std::vector<std::string> matched_rules(const Graph& graph, const RuleSet& rules) {
  std::vector<std::string> names;
  for (const auto& match : rewrite(graph, rules).report.matches) names.push_back(match.rule);
  return names;
}

void expect_round_trip(const Graph& graph) {
  const std::string text = to_text(graph);
  const Graph again = graph_from(text).graph;
  EXPECT_EQ(to_text(again), text);
  EXPECT_EQ(Structure(again).outputs, Structure(graph).outputs) << text;
  EXPECT_EQ(again.facts.symbols(), graph.facts.symbols());
}

void expect_same_rewrite(const Graph& graph, const RuleSet& rules) {
  EXPECT_EQ(matched_rules(parse_graph(rules, to_text(graph)).graph, rules), matched_rules(graph, rules));
  expect_round_trip(graph);
  expect_round_trip(rewrite(graph, rules).graph);
}

using WrittenGraph = EachFile;

TEST_P(WrittenGraph, PrintsAsExpectedAndReadsBack) {
  const GraphFile file = load_graph(standard_context().rules(), GetParam());
  const std::string text = to_text(file.graph);
  expect_golden(GetParam(), text);
  EXPECT_EQ(formatted("printed", text), text);
  expect_same_rewrite(file.graph, file.rules);
}

INSTANTIATE_TEST_SUITE_P(Files, WrittenGraph, testing::ValuesIn(files_in("lang/graphs")), file_stem);

using ImportedGraph = EachFile;

TEST_P(ImportedGraph, ReadsBack) {
  expect_same_rewrite(load_onnx(standard_context(), GetParam()).graph, standard_context().rules());
}

INSTANTIATE_TEST_SUITE_P(Traps, ImportedGraph, testing::ValuesIn(files_in("data/traps", ".onnxtxt")), file_stem);
INSTANTIATE_TEST_SUITE_P(Models, ImportedGraph, testing::ValuesIn(files_in("data/models", ".onnx")), file_stem);

TEST(GraphText, AnyNameSurvives) {
  for (const std::string name : {"/a/b:0", "0", "x y", "none", "f32", "_", "return", "if", "a`b\\", "é\n\x1b",
                                 "\xff\xfe", "a..b", "a:b", "where", "out", "weight", "t + 1", "#", "\""}) {
    GraphBuilder builder(standard_context());
    builder.graph().name = name;
    builder.graph().facts.set_divisor(name, 8);
    const TensorType type{DType::f32, Shape{Size::symbol(name)}};
    const ValueId x = builder.input(name, type);
    const ValueId y = builder.add("my::" + name, {x}, {{name, name}}, {.name = name, .results = {type}});
    builder.graph().set_name(y, name);
    builder.output(name, builder.add("mul", {y, x}));
    const Graph graph = builder.finish();
    expect_round_trip(graph);
    const Graph again = graph_from(to_text(graph)).graph;
    EXPECT_EQ(again[again.inputs()[0].value].name, name);
    EXPECT_EQ(display_name(again, again[again.nodes()[0]]), name);
  }
}

TEST(GraphText, AnOpaqueResultMayGoUnnamed) {
  for (const std::string line : {"_, y: f32[4] = my::two(x) @opaque", "y: f32[4], _ = my::two(x) @opaque",
                                 "_, _ = my::two(x) @effects  y = x", "_ = my::log(x) @effects  y = x"}) {
    const GraphFile file = graph_from("graph (x: f32[4]) { " + line + "  return sigmoid(y) * y }");
    expect_same_rewrite(file.graph, file.rules);
  }
}

TEST(GraphText, ABackwardSliceReadsBack) {
  for (const std::string length : {"0", "8", "t"}) {
    for (const std::string bounds : {"", "start=-20,", "start=-20, stop=3,", "start=2, stop=5,", "stop=-5,"}) {
      expect_round_trip(
          graph_from("graph (x: f32[" + length + "]) { return slice(x, axis=0, " + bounds + " step=-1) }").graph);
    }
  }
}

TEST(GraphText, ADumpKeepsItsOptionsAndNoData) {
  const RuleSet rules = Context().load_text("option shards = 1", "mine.fuse", {.standard_rules = false});
  const Graph graph = graph_from("graph (x: f32[2]) { w: f32[2] = [1.5, 2.5]  return x * w }").graph;
  const std::string text = dump_text(
      graph, rules, {.options = {{"shards", 4}}, .pipeline = "default", .disabled = {"a", "b"}, .target = "sm_90"});
  EXPECT_THAT(to_text(graph), HasSubstr("2.5"));
  EXPECT_THAT(text, Not(HasSubstr("2.5")));

  const GraphFile replay = graph_from(text);
  EXPECT_EQ(replay.options.options, (Attributes{{"shards", 4}}));
  EXPECT_EQ(replay.options.pipeline, "default");
  EXPECT_THAT(replay.options.disabled, ElementsAre("a", "b"));
  EXPECT_EQ(replay.options.target, "sm_90");
  EXPECT_THAT(replay.rules.rule_names(), Not(testing::Contains("rms_norm")));
}

TEST(GraphText, OneNodeShowsItsTypeAndItsNumbers) {
  const Graph graph = graph_from("graph (`x:0`: bf16[t, 64]) { y = `x:0` * 0.044715  return y }").graph;
  EXPECT_EQ(node_text(graph, graph[graph.nodes().back()]), "y: bf16[t, 64] = `x:0` * 0.0447");
}

TEST(Assume, NarrowsTheFacts) {
  SizeFacts facts;
  EXPECT_THAT(assume(facts, "t % 8 == 0 and 16 <= t < 512 and 2 * b == 6"), ElementsAre("b", "t"));
  EXPECT_EQ(facts.divides(8, Size::symbol("t")), Truth::yes);
  EXPECT_EQ(facts.less(15, Size::symbol("t")), Truth::yes);
  EXPECT_EQ(facts.less(Size::symbol("t"), 512), Truth::yes);
  EXPECT_EQ(facts.simplify(Size::symbol("b")), 3);
  for (const char* bad : {"t > 1000", "t < b * n", "t", "1 > 2", "t >"}) EXPECT_THROW(assume(facts, bad), Error) << bad;
}

TEST(ParseDatum, TakesWhatIsNoLiteralForAString) {
  EXPECT_EQ(parse_datum("-2"), Datum(-2));
  EXPECT_EQ(parse_datum("1e-5"), Datum(1e-5));
  EXPECT_EQ(parse_datum("[bf16, true]"), Datum(Datum::List{DType::bf16, true}));
  EXPECT_EQ(parse_datum("\"2\""), Datum("2"));
  EXPECT_EQ(parse_datum("fast path"), Datum("fast path"));
  EXPECT_EQ(parse_datum("fast"), Datum("fast"));
}

}  // namespace
}  // namespace fusible
