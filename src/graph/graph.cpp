#include "fusible/graph.h"

#include <algorithm>
#include <stdexcept>
#include <unordered_map>
#include <utility>

#include <fmt/format.h>

#include "graph/scalar.h"

namespace fusible {
namespace {

template <class IdType, class Item>
IdType append(std::vector<Item>& table, Item item) {
  table.push_back(std::move(item));
  return {static_cast<std::uint32_t>(table.size() - 1)};
}

bool is_unused(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  return graph.is_live(id) && !node.has_effects && std::ranges::none_of(node.outputs, [&](ValueId result) {
           return result && graph[result].producer == id && graph[result].use_count() > 0;
         });
}

/// Copy on write: copies of a graph share their regions.
void edit_members(Node& node, const std::function<void(Node&)>& edit) {
  if (!node.region) return;
  Region region = *node.region;
  for (Node& member : region.nodes) edit(member);
  node.region = std::make_shared<const Region>(std::move(region));
}

void replace_in_members(Node& node, ValueId from, ValueId to) {
  edit_members(node, [&](Node& member) {
    std::ranges::replace(member.inputs, from, to);
    replace_in_members(member, from, to);
  });
}

Datum simplified(const Datum& datum, const SizeFacts& facts) {
  if (const Size* size = datum.get_if<Size>()) return facts.simplify(*size);
  if (datum.get_if<Datum::List>() == nullptr) return datum;
  Datum::List items;
  for (const Datum& item : datum.list()) items.push_back(simplified(item, facts));
  return items;
}

void simplify_attributes(Attributes& attributes, const SizeFacts& facts) {
  for (const auto& [name, datum] : attributes) attributes.set(name, simplified(datum, facts));
}

void simplify_node(Node& node, const SizeFacts& facts) {
  simplify_attributes(node.attributes, facts);
  if (node.primitive == Primitive::full) {
    node.attributes.set("value", as_element(node.attributes["value"], node.attributes["dtype"].dtype()));
  }
  edit_members(node, [&](Node& member) { simplify_node(member, facts); });
}

}  // namespace

std::vector<NodeId> Graph::nodes() const {
  std::vector<NodeId> order;
  order.reserve(nodes_.size());
  for (NodeId id = first_; id; id = places_[id.index].next) order.push_back(id);
  return order;
}

bool Graph::is_live(ValueId id) const {
  const NodeId node = values_[id.index].producer;
  return !node || is_live(node);
}

ValueId Graph::resolve(ValueId id) const {
  while (id && values_[id.index].replacement) id = values_[id.index].replacement;
  return id;
}

ValueId Graph::add_input(std::string name, TensorType type, std::shared_ptr<const TensorLoader> fallback) {
  const ValueId id = append<ValueId>(values_, Value{.type = std::move(type), .name = std::move(name)});
  inputs_.push_back({id, std::move(fallback)});
  return id;
}

void Graph::add_output(std::string name, ValueId value) {
  ++values_[value.index].output_count;
  outputs_.push_back({std::move(name), value});
}

ValueId Graph::add_value(TensorType type) { return append<ValueId>(values_, Value{.type = std::move(type)}); }

NodeId Graph::insert(Node node, NodeId anchor) {
  if (anchor && !is_live(anchor)) throw std::logic_error("a node is inserted after a removed one");
  const std::size_t operands = node.inputs.size();
  const NodeId id = append<NodeId>(nodes_, std::move(node));
  places_.push_back({.first_use = static_cast<std::uint32_t>(use_slots_.size())});
  use_slots_.resize(use_slots_.size() + operands);
  link(id, anchor ? anchor : last_);
  for (std::size_t operand = 0; operand < operands; ++operand) add_use(id, operand);
  for (const ValueId result : nodes_[id.index].outputs) {
    if (result) values_[result.index].producer = id;
  }
  return id;
}

void Graph::remove(NodeId id) {
  if (!is_live(id)) return;
  unlink(id);
  for (std::size_t operand = 0; operand < nodes_[id.index].inputs.size(); ++operand) drop_use(id, operand);
}

void Graph::remove_if_unused(NodeId id) {
  std::vector<NodeId> pending{id};
  while (!pending.empty()) {
    const NodeId next = pending.back();
    pending.pop_back();
    if (!next || !is_unused(*this, next)) continue;
    remove(next);
    for (const ValueId input : nodes_[next.index].inputs) {
      if (input) pending.push_back(values_[input.index].producer);
    }
  }
}

void Graph::remove_unused() {
  for (NodeId id = last_; id;) {
    const NodeId previous = places_[id.index].previous;
    if (is_unused(*this, id)) remove(id);
    id = previous;
  }
}

void Graph::move_after(NodeId anchor, std::span<const NodeId> moved) {
  for (const NodeId id : moved) {
    if (id == anchor) continue;
    unlink(id);
    link(id, anchor);
    anchor = id;
  }
}

void Graph::replace(ValueId from, ValueId to, std::span<const NodeId> except) {
  if (from == to) return;
  Value& old = values_[from.index];
  for (const NodeId user : std::vector(old.users)) {
    Node& node = nodes_[user.index];
    const auto operand = static_cast<std::size_t>(std::ranges::find(node.inputs, from) - node.inputs.begin());
    if (std::ranges::find(except, user) != except.end()) continue;
    drop_use(user, operand);
    node.inputs[operand] = to;
    add_use(user, operand);
    replace_in_members(node, from, to);
  }
  for (auto output = outputs_.begin(); old.output_count > 0; ++output) {
    if (output->value != from) continue;
    output->value = to;
    --old.output_count;
    ++values_[to.index].output_count;
  }
  // Keep the first, which is what the host's readers now read.
  if (old.replacement) return;
  if (resolve(to) == from) values_[to.index].replacement = {};  // undone: `resolve` must not loop
  old.replacement = to;
}

SourceId Graph::add_source(Source source) { return append<SourceId>(sources_, std::move(source)); }
void Graph::set_name(ValueId id, std::string name) { values_[id.index].name = std::move(name); }
void Graph::set_type(ValueId id, TensorType type) { values_[id.index].type = std::move(type); }

void Graph::simplify_sizes() {
  if (facts.symbols().empty()) return;
  const auto simplify_all = [&](Shape& sizes) {
    for (Size& size : sizes) size = facts.simplify(size);
  };
  for (Value& value : values_) {
    if (value.type.shape) simplify_all(*value.type.shape);
    simplify_all(value.type.strides);
  }
  for (Node& node : nodes_) simplify_node(node, facts);
  for (Source& source : sources_) simplify_attributes(source.attributes, facts);
}

void Graph::add_use(NodeId user, std::size_t operand) {
  const ValueId value = nodes_[user.index].inputs[operand];
  if (!value) return;
  std::vector<NodeId>& users = values_[value.index].users;
  use_slots_[places_[user.index].first_use + operand] = static_cast<std::uint32_t>(users.size());
  users.push_back(user);
}

void Graph::drop_use(NodeId user, std::size_t operand) {
  const ValueId value = nodes_[user.index].inputs[operand];
  if (!value) return;
  // Swap-and-pop: the last user moves into the freed slot, and its back-reference is updated.
  std::vector<NodeId>& users = values_[value.index].users;
  const std::uint32_t slot = std::exchange(use_slots_[places_[user.index].first_use + operand], NodeId::none);
  const NodeId last = users.back();
  users[slot] = last;
  users.pop_back();
  const std::vector<ValueId>& inputs = nodes_[last.index].inputs;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    std::uint32_t& moved = use_slots_[places_[last.index].first_use + i];
    if (inputs[i] == value && moved == users.size()) moved = slot;
  }
}

Graph region_graph(const Graph& graph, const Node& region) {
  Graph inner;
  inner.name = region.region->rule;
  inner.facts = graph.facts;
  std::unordered_map<std::uint32_t, ValueId> copies;
  for (const ValueId input : region.inputs) {
    copies.emplace(input.index, inner.add_input(graph[input].name, graph.type(input)));
  }
  for (Node member : region.region->nodes) {
    for (ValueId& input : member.inputs) {
      if (input) input = copies.at(input.index);
    }
    for (ValueId& output : member.outputs) {
      const ValueId copy = inner.add_value(graph.type(output));
      inner.set_name(copy, graph[output].name);
      copies[output.index] = copy;
      output = copy;
    }
    if (member.source) {
      const Source& source = graph[member.source];
      member.source = inner.add_source({.op = source.op, .name = source.name, .location = source.location});
    }
    inner.insert(std::move(member));
  }
  for (const ValueId output : region.outputs) inner.add_output(graph[output].name, copies.at(output.index));
  return inner;
}

std::string display_name(const Graph& graph, const Node& node) {
  if (node.source && !graph[node.source].name.empty()) return graph[node.source].name;
  const ValueId result = node.outputs.empty() ? ValueId() : node.outputs.front();
  if (result && !graph[result].name.empty()) return graph[result].name;
  if (node.source) {
    for (const ValueId output : graph[node.source].outputs) {
      if (output && !graph[output].name.empty()) return graph[output].name;
    }
  }
  const std::string_view op = node.op.empty() ? to_string(node.primitive) : node.op;
  return result ? fmt::format("{}_{}", op, result.index) : std::string(op);
}

}  // namespace fusible
