#include "onnx/kernel_operator.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "fusible/graph_text.h"
#include "graph/builder.h"
#include "graph/copy_nodes.h"
#include "onnx/element_type.h"
#include "onnx/function_writer.h"

namespace fusible::onnx {
namespace {

using Symbols = std::set<std::string>;

/// ONNX Runtime offers custom operators the types up to fp8, which came with this opset.
constexpr int last_opset_of_custom_types = 19;

void add_symbols(const Datum& datum, Symbols& symbols) {
  if (const Size* size = datum.get_if<Size>())
    std::ranges::copy(size->symbols(), std::inserter(symbols, symbols.end()));
  if (datum.get_if<Datum::List>() == nullptr) return;
  for (const Datum& item : datum.list()) add_symbols(item, symbols);
}

/// The symbols of the region that are not the length of an axis of its inputs.
Symbols unmeasured_symbols(const Graph& graph, const Node& region) {
  Symbols symbols;
  for (const ValueId input : region.inputs) add_symbols(graph.type(input).dims(), symbols);
  for (const Node& member : region.region->nodes) {
    for (const ValueId output : member.outputs) add_symbols(graph.type(output).dims(), symbols);
    for (const auto& [name, datum] : member.attributes) add_symbols(datum, symbols);
  }
  for (const ValueId input : region.inputs) {
    for (const Size& size : graph.type(input).dims()) {
      if (const std::string* symbol = size.as_symbol()) symbols.erase(*symbol);
    }
  }
  return symbols;
}

/// The region without the names of its values and nodes, which differ from layer to layer.
Graph anonymous_graph(const Graph& graph, const Node& region) {
  const Graph named = region_graph(graph, region);
  Graph plain;
  plain.name = named.name;
  plain.facts = named.facts;
  std::vector<ValueId> inputs;
  for (const GraphInput& input : named.inputs())
    inputs.push_back(plain.add_input(fmt::format("input{}", inputs.size()), named.type(input.value)));
  for (const ValueId output : copy_nodes(named, plain, inputs))
    plain.add_output(fmt::format("output{}", plain.outputs().size()), output);
  return plain;
}

class KernelOperators {
 public:
  KernelOperators(Graph& graph, bool is_exact) : graph_(graph), is_exact_(is_exact) {}

  void run() {
    for (const NodeId id : graph_.nodes()) {
      const Node& node = graph_[id];
      if (is_known_at_load(node)) {
        known_at_load_.insert(node.outputs.begin(), node.outputs.end());
      } else if (node.region && has_custom_types(node.inputs) && has_custom_types(node.outputs)) {
        replace(id);
      }
    }
  }

 private:
  [[nodiscard]] bool is_known_at_load(const Node& node) const {
    if (node.primitive == Primitive::opaque && node.inputs.empty()) return false;  // as the start of a body is
    const auto is_known = [&](ValueId input) { return !input || known_at_load_.contains(input); };
    const auto has_fixed_shape = [&](ValueId output) {
      return graph_.type(output).is_known() && graph_.type(output).count().is_constant();
    };
    return !node.has_effects && std::ranges::all_of(node.inputs, is_known) &&
           std::ranges::all_of(node.outputs, has_fixed_shape);
  }

  [[nodiscard]] bool has_custom_types(const std::vector<ValueId>& values) const {
    return std::ranges::all_of(
        values, [&](ValueId value) { return first_opset(graph_.type(value).dtype) <= last_opset_of_custom_types; });
  }

  /// An empty tensor whose further axes have these lengths, so that a kernel learns all its sizes from shapes.
  ValueId size_carrier(const Symbols& symbols, NodeId anchor) {
    ValueId& carrier = carriers_[symbols];
    if (carrier) return carrier;
    Shape shape{0};
    for (const std::string& symbol : symbols) shape.push_back(Size::symbol(symbol));
    carrier =
        Builder(graph_, anchor).add(Primitive::full, {}, {{"shape", shape}, {"value", 0.0}, {"dtype", DType::f32}});
    graph_.set_name(carrier, "sizes");
    return carrier;
  }

  void replace(NodeId id) {
    Node region = graph_[id];
    NodeId anchor = id;
    if (const Symbols symbols = unmeasured_symbols(graph_, region); !symbols.empty() || region.inputs.empty()) {
      const NodeId carrier = graph_[region.inputs.emplace_back(size_carrier(symbols, id))].producer;
      if (graph_.position(carrier) > graph_.position(id)) anchor = carrier;
    }
    const std::string op(kernel_operator::name);
    Node call{.source = graph_.add_source({.op = op, .name = region.region->rule}),
              .inputs = region.inputs,
              .attributes = {{kernel_operator::format_attribute, kernel_operator::format},
                             {kernel_operator::numerics_attribute, std::string(is_exact_ ? "exact" : "fast")},
                             {kernel_operator::region_attribute, to_text(anonymous_graph(graph_, region))},
                             {replaced_nodes_attribute, replaced_names(graph_, *region.region)}},
              .op = op};
    for (const ValueId output : region.outputs) {
      call.outputs.push_back(graph_.add_value(graph_.type(output)));
      graph_.set_name(call.outputs.back(), graph_[output].name);
    }
    graph_.insert(call, anchor);
    for (std::size_t slot = 0; slot < call.outputs.size(); ++slot)
      graph_.replace(region.outputs[slot], call.outputs[slot]);
    graph_.remove(id);
  }

  Graph& graph_;
  bool is_exact_;
  std::set<ValueId> known_at_load_;
  std::map<Symbols, ValueId> carriers_;
};

}  // namespace

Graph with_kernel_operators(Graph graph, bool is_exact) {
  KernelOperators(graph, is_exact).run();
  return graph;
}

}  // namespace fusible::onnx
