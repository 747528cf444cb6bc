#include <gmock/gmock.h>

#include "fusible/graph_builder.h"
#include "fusible/graph_text.h"
#include "rewrite/reload.h"
#include "support/files.h"
#include "syntax/ast_bytes.h"
#include "syntax/embedded_files.h"
#include "syntax/parse.h"

namespace fusible {
namespace {

TEST(Embedding, HoldsTheTreesOfThePatternFiles) {
  ASSERT_FALSE(embedded_files().empty());
  for (const EmbeddedFile& embedded : embedded_files()) {
    const auto source = make_source("file", read_file(std::filesystem::path("../patterns") / embedded.name));
    ast::File parsed = parse(source);
    parsed.tests.clear();
    EXPECT_TRUE(embedded.text == source->text) << embedded.name;
    EXPECT_TRUE(ast::to_bytes(ast::from_bytes(embedded.tree, source)) == ast::to_bytes(parsed)) << embedded.name;
  }
}

TEST(WithEdit, ChangesOneSpanOrAddsAFile) {
  const RuleSet rules = Context().load_text("op f(x) = exp(x)  rule mine { match y = f(x) + 1  fuse }", "mine.fuse",
                                            {.standard_rules = false});
  const Graph graph = parse_graph(rules, "graph (x: f32[4]) { return exp(x) + 2, log(x) + 1 }").graph;
  const auto count = [&](const RuleSet& each) { return rewrite(graph, each).report.count("mine"); };
  const Span one = std::get<Expr::Call>(rules.program().rules.back().match[0].value.form).arguments[1].span;

  const RuleSet edited = with_edit(rules, one, "const c");
  EXPECT_EQ(count(rules), 0);
  EXPECT_EQ(count(edited), 1);
  EXPECT_EQ(count(with_edit(edited, {}, "op f(x) |= log(x)")), 2);
  EXPECT_THROW(with_edit(rules, one, "("), Error);
}

auto fails_with(const std::string& text) { return testing::ThrowsMessage<Error>(testing::StartsWith(text)); }

TEST(Keywords, AreNamesWhereTheyCannotStartAClause) {
  const RuleSet rules = Context().load_text(R"(
      op rule(match, out, in, where = 1) = match * out + in
      pattern test(op, return) { fuse = op + return  where = exp(fuse)  return where }
      rule priority priority 1 { match { graph = rule(pass, option, through)  rewrite = test(graph, grow) } fuse }
      pipeline default { pass pass { priority } })");
  const Graph graph =
      parse_graph(rules, "graph graph(as: f32[4], region: f32[4]) { return exp(as * region + as + 2) }").graph;
  EXPECT_EQ(rewrite(graph, rules).report.count("priority"), 1);
}

TEST(HostOperators, AreToldWhatDoesNotFit) {
  GraphBuilder builder{Context()};
  const ValueId x = builder.input("x", {DType::f32, Shape{4}});
  EXPECT_THAT([&] { builder.add("mul", {x}); },
              fails_with("cannot add an operator 'mul': 'mul' takes 2 operands, but is given 1"));
  EXPECT_THAT([&] { builder.add("exp", {x}, {{"axis", 0}}); },
              fails_with("cannot add an operator 'exp': 'exp' has no attribute 'axis'"));
  EXPECT_THAT([&] { builder.add("silu", {x, x}); },
              fails_with("cannot add an operator 'silu': 'silu' has no parameter for one of these arguments"));
}

TEST(Conditions, AreOneExpression) {
  SizeFacts facts;
  EXPECT_THAT([&] { assume(facts, "t > 1, b > 1"); },
              fails_with("<condition>:1:6: error: expected an operator, found ','"));
}

TEST(GraphFile, SaysWhichDefaultHasNoData) {
  const Graph graph = parse_graph(Context().rules(), "graph (x: f32[99] = weight()) { return x }").graph;
  EXPECT_THAT(*graph.inputs()[0].fallback, fails_with("the text of the graph has no data for the default of 'x'"));
}

TEST(Imports, MayNotNestWithoutBound) {
  CheckOptions options{.standard_rules = false};
  for (int i = 0; i < 200; ++i) options.unsaved[std::to_string(i)] = "import \"" + std::to_string(i + 1) + "\"";
  const std::filesystem::path first = "0";
  EXPECT_EQ(analyze({&first, 1}, options).errors.at(0).message, "imports may nest at most 100 deep");
}

TEST(GraphFile, HoldsOneGraph) {
  const RuleSet rules = Context().rules();
  EXPECT_THAT([&] { parse_graph(rules, "op f(x) = x", "a.fuse"); }, fails_with("a.fuse: the file holds no graph"));
  EXPECT_THAT([&] { parse_graph(rules, "graph () { return }\ngraph () { return }", "a.fuse"); },
              fails_with("a.fuse:2:1: error: a model holds one graph"));
}

}  // namespace
}  // namespace fusible
