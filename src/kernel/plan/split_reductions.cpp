#include "kernel/plan/split_reductions.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <map>

#include "graph/primitives.h"
#include "kernel/plan/centring.h"
#include "kernel/plan/chunked_pass.h"

namespace fusible::kernel {
namespace {

// Partial results can be long enough to split in their turn. Three rounds reach 2^40 elements.
constexpr int most_rounds = 3;

class Splitter : GraphMaker {
 public:
  Splitter(const SplitGraph& before, Numerics numerics)
      : GraphMaker(before.graph.facts), before_(&before), numerics_(numerics), copies_(before.graph.value_slots()) {}

  SplitGraph run(const std::map<NodeId, Chunking>& chunkings) && {
    const Graph& old = before_->graph;
    for (const GraphInput& input : old.inputs())
      copies_[input.value.index] = graph.add_input("", old.type(input.value));
    for (const NodeId id : old.nodes()) {
      const auto chunking = chunkings.find(id);
      const ValueId value = old[id].outputs[0];
      const ValueId made = chunking == chunkings.end() ? copy(old[id]) : split(old[id], chunking->second);
      if (!old[value].name.empty()) graph.set_name(made, old[value].name);
      if (before_->partial_results.contains(value)) partial_results_.insert(made);
      copies_[value.index] = made;
    }
    for (const GraphOutput& output : old.outputs()) graph.add_output("", copies_[output.value.index]);
    graph.remove_unused();
    std::erase_if(partial_results_, [&](ValueId value) { return !graph.is_live(value); });
    return {std::move(graph), std::move(partial_results_)};
  }

 private:
  using enum Primitive;

  [[nodiscard]] bool needs_clamp(const Node& node) const {
    return node.primitive == mean && numerics_ == Numerics::fast && may_miss_equal_elements(before_->graph, node);
  }

  ValueId copy(const Node& node) {
    std::vector<ValueId> inputs;
    for (const ValueId input : node.inputs) inputs.push_back(copies_[input.index]);
    const ValueId same = insert(node.primitive, inputs, node.attributes, before_->graph.type(node.outputs[0]));
    if (!needs_clamp(node)) return same;
    const ValueId at_least = make(max, {same, make(reduce_min, inputs, node.attributes)});
    return make(min, {at_least, make(reduce_max, inputs, node.attributes)});
  }

  // Reductions that are chunked alike share their pass over memory.
  ValueId split(const Node& node, const Chunking& chunking) {
    auto pass = std::ranges::find(passes_, chunking, &ChunkedPass::chunking);
    if (pass == passes_.end())
      pass = passes_.emplace(passes_.end(), static_cast<GraphMaker&>(*this), chunking, numerics_, partial_results_);
    const ValueId operand = copies_[node.inputs[0].index];
    if (info(node.primitive).family == Family::scan) return pass->scan(node.primitive, operand);
    return pass->reduce(node.primitive, operand, before_->graph.type(node.outputs[0]).dims(), needs_clamp(node));
  }

  const SplitGraph* before_;
  Numerics numerics_;
  std::vector<ValueId> copies_;
  std::set<ValueId> partial_results_;
  std::list<ChunkedPass> passes_;
};

std::map<NodeId, Chunking> choose_chunkings(const SplitGraph& split, const Machine& machine, Numerics numerics,
                                            Assumptions& assumptions) {
  const Graph& graph = split.graph;
  std::map<NodeId, Chunking> chunkings;
  Sources sources;
  for (const GraphInput& input : graph.inputs()) sources[input.value] = 0;
  std::vector<int> depth(graph.value_slots());
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph[id];
    const ValueId value = node.outputs[0];
    // No reduction gives the total of a `logcumsumexp`'s chunk, so one block takes all of its row.
    const Family family = info(node.primitive).family;
    const bool reduces =
        family == Family::reduction || (family == Family::scan && node.primitive != Primitive::logcumsumexp);
    // An exact matmul is a sum of products, whose partial results would dwarf its operands.
    const bool is_exact_product = numerics == Numerics::exact && reduces && graph.type(node.inputs[0]).rank() > 2 &&
                                  graph.type(node.inputs[0]).dtype == DType::f64;
    if (reduces && !is_exact_product && node.attributes["within_chunk"].is_none() && !is_online(node)) {
      if (auto chunking = choose_chunking(graph, sources, node, machine, assumptions)) chunkings[id] = *chunking;
    }
    // The walk that finds an operand's order in memory stops at these.
    for (const ValueId input : node.inputs) depth[value.index] = std::max(depth[value.index], depth[input.index] + 1);
    if (split.partial_results.contains(value) || node.primitive == Primitive::scatter ||
        node.primitive == Primitive::matmul || is_online(node) || depth[value.index] >= most_depth) {
      sources[value] = 0;
      depth[value.index] = 0;
    }
  }
  return chunkings;
}

}  // namespace

SplitGraph split_reductions(Graph graph, const Machine& machine, Numerics numerics, Assumptions& assumptions) {
  SplitGraph split{std::move(graph)};
  for (int round = 0; round < most_rounds; ++round) {
    const std::map<NodeId, Chunking> chunkings = choose_chunkings(split, machine, numerics, assumptions);
    if (chunkings.empty() && round > 0) break;
    split = Splitter(split, numerics).run(chunkings);
    if (chunkings.empty()) break;
  }
  return split;
}

}  // namespace fusible::kernel
