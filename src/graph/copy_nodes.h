#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "fusible/graph.h"

namespace fusible {

/// Copies the nodes, without names and layouts, onto the given inputs. Gives the outputs.
inline std::vector<ValueId> copy_nodes(const Graph& from, Graph& to, const std::vector<ValueId>& inputs) {
  std::vector<ValueId> copies(from.value_slots());
  for (std::size_t i = 0; i < inputs.size(); ++i) copies[from.inputs()[i].value.index] = inputs[i];
  for (const NodeId id : from.nodes()) {
    Node node = from[id];
    node.source = {};
    for (ValueId& input : node.inputs) input = input ? copies[input.index] : input;
    for (ValueId& output : node.outputs) {
      ValueId& copy = copies[output.index];
      output = copy = to.add_value({from.type(output).dtype, from.type(output).shape});
    }
    to.insert(std::move(node));
  }
  std::vector<ValueId> outputs;
  for (const GraphOutput& output : from.outputs()) outputs.push_back(copies[output.value.index]);
  return outputs;
}

}  // namespace fusible
