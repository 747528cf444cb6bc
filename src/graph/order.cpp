#include "graph/order.h"

#include <algorithm>
#include <iterator>
#include <unordered_map>

#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/breadth_first_search.hpp>
#include <boost/graph/topological_sort.hpp>
#include <boost/iterator/iterator_facade.hpp>
#include <boost/property_map/function_property_map.hpp>

namespace fusible {
namespace {

using Use = std::pair<NodeId, NodeId>;  // the producer and the reader

/// Walks the readers of each result of a node.
class UseIterator : public boost::iterator_facade<UseIterator, Use, boost::forward_traversal_tag, Use> {
 public:
  UseIterator() = default;
  UseIterator(const Graph& graph, NodeId node, std::size_t result) : graph_(&graph), node_(node), result_(result) {
    skip_finished_results();
  }

  [[nodiscard]] Use dereference() const { return {node_, (*graph_)[results()[result_]].users[user_]}; }
  [[nodiscard]] bool equal(const UseIterator& other) const { return result_ == other.result_ && user_ == other.user_; }
  void increment() {
    ++user_;
    skip_finished_results();
  }

 private:
  [[nodiscard]] const std::vector<ValueId>& results() const { return (*graph_)[node_].outputs; }

  void skip_finished_results() {
    for (; result_ < results().size(); ++result_, user_ = 0) {
      const ValueId result = results()[result_];
      if (result && (*graph_)[result].producer == node_ && user_ < (*graph_)[result].users.size()) return;
    }
  }

  const Graph* graph_ = nullptr;
  NodeId node_;
  std::size_t result_ = 0;
  std::size_t user_ = 0;
};

/// Our graph as Boost's IncidenceGraph, with an edge from each node to each of its readers.
struct Dataflow {
  // NOLINTBEGIN(readability-identifier-naming): Boost's names
  using vertex_descriptor = NodeId;
  using edge_descriptor = Use;
  using out_edge_iterator = UseIterator;
  using degree_size_type = std::size_t;
  using directed_category = boost::directed_tag;
  using edge_parallel_category = boost::allow_parallel_edge_tag;
  using traversal_category = boost::incidence_graph_tag;
  // NOLINTEND(readability-identifier-naming)

  const Graph& graph;

  friend std::pair<UseIterator, UseIterator> out_edges(NodeId node, const Dataflow& flow) {
    return {{flow.graph, node, 0}, {flow.graph, node, flow.graph[node].outputs.size()}};
  }
  [[maybe_unused]] friend std::size_t out_degree(NodeId node, const Dataflow& flow) {
    const auto [begin, end] = out_edges(node, flow);
    return static_cast<std::size_t>(std::distance(begin, end));
  }
  [[maybe_unused]] friend NodeId source(const Use& use, const Dataflow& /*flow*/) { return use.first; }
  friend NodeId target(const Use& use, const Dataflow& /*flow*/) { return use.second; }
};

using Digraph = boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS>;

/// Keeps the path of a depth-first search, and the first cycle that an edge closes with it.
struct CycleFinder : boost::default_dfs_visitor {
  std::vector<std::size_t>* path;
  std::vector<std::size_t>* cycle;

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): Boost's visitors are static
  void discover_vertex(std::size_t vertex, const Digraph& /*graph*/) const { path->push_back(vertex); }
  void finish_vertex(std::size_t /*vertex*/, const Digraph& /*graph*/) const { path->pop_back(); }
  void back_edge(const Digraph::edge_descriptor& edge, const Digraph& graph) const {
    if (cycle->empty()) cycle->assign(std::ranges::find(*path, boost::target(edge, graph)), path->end());
  }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)
};

}  // namespace

std::vector<const Node*> all_nodes(const Graph& graph) {
  std::vector<const Node*> nodes;
  for (const NodeId id : graph.nodes()) {
    if (graph[id].region) {
      for (const Node& member : graph[id].region->nodes) nodes.push_back(&member);
    } else {
      nodes.push_back(&graph[id]);
    }
  }
  return nodes;
}

std::vector<NodeId> dependents_before(const Graph& graph, std::span<const ValueId> outputs,
                                      std::span<const NodeId> members, NodeId last) {
  const auto is_between = [&](NodeId id) {
    return graph.position(id) < graph.position(last) && std::ranges::find(members, id) == members.end();
  };
  std::vector<NodeId> readers;
  for (const ValueId output : outputs)
    std::ranges::copy_if(graph[output].users, std::back_inserter(readers), is_between);
  if (readers.empty()) return readers;

  // Nodes out of bounds look finished, so the search never enters them.
  std::unordered_map<std::uint32_t, boost::default_color_type> colours;
  boost::default_color_type finished = boost::black_color;
  const auto colour_of = [&](NodeId id) -> boost::default_color_type& {
    return is_between(id) ? colours[id.index] : finished;
  };
  boost::queue<NodeId> queue;
  boost::breadth_first_visit(Dataflow{graph}, readers.begin(), readers.end(), queue, boost::default_bfs_visitor(),
                             boost::make_function_property_map<NodeId>(colour_of));

  std::vector<NodeId> found;
  found.reserve(colours.size());
  for (const auto& [index, colour] : colours) found.push_back({index});
  std::ranges::sort(found, {}, [&](NodeId id) { return graph.position(id); });
  return found;
}

std::optional<std::vector<std::size_t>> stable_order(std::size_t vertex_count, std::span<const Edge> edges) {
  // With the edges reversed, a search from each vertex in turn finishes a vertex right after those that it needs.
  Digraph needs(vertex_count);
  for (const auto& [tail, head] : edges) boost::add_edge(head, tail, needs);
  std::vector<std::size_t> order;
  try {
    boost::topological_sort(needs, std::back_inserter(order));
  } catch (const boost::not_a_dag&) {
    return std::nullopt;
  }
  return order;
}

std::vector<std::size_t> find_cycle(std::size_t vertex_count, std::span<const Edge> edges) {
  std::vector<std::size_t> path;
  std::vector<std::size_t> cycle;
  boost::depth_first_search(Digraph(edges.begin(), edges.end(), vertex_count),
                            boost::visitor(CycleFinder{{}, &path, &cycle}));
  std::ranges::rotate(cycle, std::ranges::min_element(cycle));
  return cycle;
}

}  // namespace fusible
