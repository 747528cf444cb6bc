#include "graph/fit_sizes.h"

#include <gtest/gtest.h>

#include "fusible/graph_text.h"
#include "fusible/rewrite.h"

namespace fusible {
namespace {

Graph with_input(const std::string& shape) {
  const std::string text = "graph (x: f32[length], w: f32[window], y: f32[" + shape + "]) { return exp(y), -x, -w }";
  return parse_graph(Context().rules(), text).graph;
}

TEST(FitSizes, NoExtentStaysNegative) {
  const Graph graph = with_input("length - 2 * window");
  for (const SizeValues& fixed : {SizeValues(), SizeValues{{"length", 2048}}, SizeValues{{"window", 2048}}}) {
    SizeValues sizes{{"length", 2048}, {"window", 2048}};
    EXPECT_THROW(check_sizes(graph, sizes), Error);
    ASSERT_TRUE(fit_sizes(graph, fixed, sizes));
    EXPECT_GE(sizes.at("length") - 2 * sizes.at("window"), 1024);
    for (const auto& [symbol, value] : fixed) EXPECT_EQ(sizes.at(symbol), value);
  }
}

TEST(FitSizes, ASymbolGrowsPastAConstant) {
  SizeValues sizes{{"length", 2048}, {"window", 2048}};
  ASSERT_TRUE(fit_sizes(with_input("length - 100000"), {}, sizes));
  EXPECT_GE(sizes.at("length"), 100000);
  EXPECT_EQ(sizes.at("window"), 2048);
}

}  // namespace
}  // namespace fusible
