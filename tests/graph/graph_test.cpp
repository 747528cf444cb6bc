#include "fusible/graph.h"

#include <algorithm>
#include <random>

#include <gtest/gtest.h>

#include "graph/order.h"

namespace fusible {
namespace {

class Edits : public testing::Test {
 protected:
  NodeId put(std::vector<ValueId> inputs, NodeId anchor = {}) {
    return graph.insert({.inputs = std::move(inputs), .outputs = {graph.add_value({})}}, anchor);
  }
  [[nodiscard]] ValueId result(NodeId id) const { return graph[id].outputs.front(); }
  [[nodiscard]] bool positions_grow() const {
    const std::vector<NodeId> order = graph.nodes();
    const auto position = [&](NodeId id) { return graph.position(id); };
    return std::ranges::adjacent_find(order, std::ranges::greater_equal(), position) == order.end();
  }

  Graph graph;
  const ValueId x = graph.add_input("x", {});
  const ValueId y = graph.add_input("y", {});
};

TEST_F(Edits, ManyInsertsAtOnePlaceKeepTheOrder) {
  const NodeId first = put({});
  NodeId latest = put({});
  const NodeId last = put({});
  for (int i = 0; i < 50000; ++i) {
    put({}, first);
    latest = put({}, latest);
  }
  EXPECT_TRUE(positions_grow());
  EXPECT_EQ(graph.nodes().front(), first);
  EXPECT_EQ(graph.nodes().end()[-2], latest);
  EXPECT_EQ(graph.nodes().back(), last);
}

TEST_F(Edits, RandomEditsAgreeWithAPlainList) {
  std::mt19937 random(1);
  std::vector<NodeId> expected{put({})};
  const auto pick = [&] { return static_cast<std::ptrdiff_t>(random() % std::min<std::size_t>(expected.size(), 8)); };
  const auto input = [&] { return random() % 2 == 0 ? x : y; };
  for (int step = 0; step < 3000; ++step) {
    const std::ptrdiff_t at = pick();
    if (step % 4 == 3) {
      graph.remove(expected[at]);
      expected.erase(expected.begin() + at);
    } else {
      expected.insert(expected.begin() + at + 1, put({input(), input(), input()}, expected[at]));
    }
    if (step % 500 == 0) graph.replace(x, y, std::span(expected).first(1));
  }
  EXPECT_EQ(graph.nodes(), expected);
  EXPECT_TRUE(positions_grow());
  std::ranges::sort(expected);
  for (const ValueId value : {x, y}) {
    std::vector<NodeId> readers;
    for (const NodeId id : expected) readers.insert(readers.end(), std::ranges::count(graph[id].inputs, value), id);
    std::vector<NodeId> users = graph[value].users;
    std::ranges::sort(users);
    EXPECT_EQ(users, readers);
  }
}

TEST_F(Edits, ADeepChainGoesWithoutRecursionAndEffectsStay) {
  const NodeId effect = graph.insert({.has_effects = true, .inputs = {x}, .outputs = {graph.add_value({})}});
  NodeId top = effect;
  for (int i = 0; i < 200000; ++i) top = put({result(top), y});
  graph.remove_if_unused(top);
  EXPECT_EQ(graph.nodes(), std::vector{effect});
  EXPECT_TRUE(graph[y].users.empty());
}

TEST_F(Edits, ARegionTakesOverItsMembersResults) {
  const NodeId member = put({x});
  graph.add_output("out", result(member));
  auto members = std::make_shared<const Region>(Region{"rule", {graph[member]}});
  const NodeId region =
      graph.insert({.primitive = Primitive::region, .inputs = {x}, .outputs = {result(member)}, .region = members});
  graph.remove_unused();
  EXPECT_EQ(graph.nodes(), std::vector{region});
  EXPECT_TRUE(graph.is_live(result(member)));

  const Graph before = graph;
  graph.replace(x, y);
  EXPECT_EQ(graph.resolve(x), y);
  EXPECT_EQ(graph[region].region->nodes[0].inputs[0], y);
  EXPECT_EQ(before[region].region->nodes[0].inputs[0], x);
  const Graph inner = region_graph(graph, graph[region]);
  EXPECT_EQ(inner[inner.producer(inner.outputs()[0].value)->inputs[0]].name, "y");
}

TEST_F(Edits, DependentsBeforeAreThoseThatMustMove) {
  const NodeId first = put({x});
  const NodeId reader = put({result(first)});
  put({y});
  const NodeId indirect = put({result(reader), result(reader)});
  const NodeId last = put({result(first)});
  const NodeId later = put({result(indirect)});
  const std::vector<NodeId> moved = dependents_before(graph, graph[first].outputs, std::vector{first, last}, last);
  EXPECT_EQ(moved, (std::vector{reader, indirect}));
  graph.move_after(last, moved);
  const std::vector<NodeId> order = graph.nodes();
  EXPECT_EQ(std::vector(order.begin() + 2, order.end()), (std::vector{last, reader, indirect, later}));
  EXPECT_TRUE(positions_grow());
}

TEST(Order, IsStableAndNamesCycles) {
  using Vertices = std::vector<std::size_t>;
  EXPECT_EQ(stable_order(4, std::vector<Edge>{{0, 3}, {1, 2}}), (Vertices{0, 1, 2, 3}));
  EXPECT_EQ(stable_order(4, std::vector<Edge>{{3, 1}}), (Vertices{0, 3, 1, 2}));
  const std::vector<Edge> cyclic{{0, 3}, {3, 1}, {1, 2}, {2, 3}};
  EXPECT_EQ(stable_order(4, cyclic), std::nullopt);
  EXPECT_EQ(find_cycle(4, cyclic), (Vertices{1, 2, 3}));
  EXPECT_EQ(find_cycle(4, std::span(cyclic).first(3)), Vertices());
}

}  // namespace
}  // namespace fusible
