#include "rewrite/edit_log.h"

#include <utility>

namespace fusible {

EditLog::EditLog(const Graph& graph) : graph_(graph), slot_by_value_(graph.value_slots()) {
  operators_.reserve(graph.source_slots() * 5 / 4);
  slots_.reserve(graph.value_slots() * 5 / 4);
  for (std::size_t i = 0; i < graph.inputs().size(); ++i) {
    add_operator({.kind = HostValue::Kind::input, .stays = true, .owner = i}, {}, {&graph.inputs()[i].value, 1});
  }
  const auto resolve = [&](const std::vector<ValueId>& values, std::vector<ValueId>& resolved) {
    resolved.clear();
    for (const ValueId value : values) resolved.push_back(value ? graph.resolve(value) : value);
  };
  std::vector<ValueId> operands;
  std::vector<ValueId> results;
  for (std::uint32_t i = 0; i < graph.source_slots(); ++i) {
    const Source& source = graph[SourceId{i}];
    if (!source.rule.empty()) continue;
    resolve(source.inputs, operands);
    resolve(source.outputs, results);
    const bool has_effects = std::ranges::any_of(source.nodes, [&](NodeId node) { return graph[node].has_effects; });
    add_operator({.stays = has_effects, .source = SourceId{i}, .owner = source.tag}, operands, results);
  }
  for (const GraphOutput& output : graph.outputs()) ++slots_[slot_of(output.value)].readers;
}

EditLog::SlotId EditLog::slot_of(ValueId value) {
  std::optional<SlotId>& slot = slot_by_value_[value.index];
  if (!slot) {
    slot = static_cast<SlotId>(slots_.size());
    slots_.push_back({.value = value});
  }
  return *slot;
}

void EditLog::add_operator(Operator op, std::span<const ValueId> operands, std::span<const ValueId> results) {
  for (const ValueId operand : operands) {
    // An identity shares its operand's slot, so it is no reader of it: replacing the one replaces the other.
    if (!operand || std::ranges::count(results, operand) != 0) continue;
    op.operands.push_back(slot_of(operand));
    ++slots_[op.operands.back()].readers;
  }
  for (std::uint32_t i = 0; i < results.size(); ++i) {
    if (!results[i]) continue;
    op.results.push_back(slot_of(results[i]));
    const Node* producer = graph_.is_live(results[i]) ? graph_.producer(results[i]) : nullptr;
    op.computed = op.computed || (producer != nullptr && !producer->inputs.empty());
    slots_[op.results.back()].holders.emplace_back(operators_.size(), i);
  }
  operators_.push_back(std::move(op));
}

void EditLog::record(const std::string& rule, Action action, const Change& change) {
  slot_by_value_.resize(graph_.value_slots());
  Edit& edit = edits_.emplace_back(rule, action);

  // The readers of a replaced value move to its replacement. Its old holders move to a fresh slot, which only the added
  // operators can read.
  std::vector<std::pair<SlotId, SlotId>> left;
  for (const auto& [from, to] : change.replaced) {
    const SlotId emptied = slot_of(from);
    const auto holding = static_cast<SlotId>(slots_.size());
    slots_.push_back({.holders = std::exchange(slots_[emptied].holders, {})});
    for (const auto& [op, index] : slots_[holding].holders)
      std::ranges::replace(operators_[op].results, emptied, holding);
    if (from != to) slot_by_value_[from.index] = holding;
    left.emplace_back(emptied, holding);
  }
  for (std::size_t i = 0; i < left.size(); ++i) {
    const auto [from, to] = change.replaced[i];
    const auto [emptied, holding] = left[i];
    if (slots_[holding].holders.empty() && slots_[emptied].readers == 0) {  // inside an operator
      if (from != to) altered_.insert(graph_.producer(from)->source);
      continue;
    }
    const HostValue replacement = host_value(to, edit);
    for (const auto& holder : slots_[holding].holders)
      edit.replaced.push_back({as_host_value(holder, from), replacement});
    if (from == to) continue;
    slots_[emptied].moved_to = slot_of(to);
    slots_[*slots_[emptied].moved_to].readers += slots_[emptied].readers;
  }
  for (const auto& [emptied, holding] : left) release(holding, edit);
}

/// A value that the host does not have, such as a constant or a part of an opened operator, is added for it.
HostValue EditLog::host_value(ValueId value, Edit& edit) {
  if (!value) return {};
  const SlotId slot = slot_of(value);
  auto& holders = slots_[slot].holders;
  const auto is_removed = [&](const auto& holder) { return operators_[holder.first].removed; };
  holders.erase(holders.begin(), std::ranges::find_if_not(holders, is_removed));
  if (holders.empty()) add_node(graph_[value].producer, edit);
  return as_host_value(slots_[slot].holders.front(), value);
}

void EditLog::add_node(NodeId id, Edit& edit) {
  const Node& node = graph_[id];
  AddedOp added{.op = node.op.empty() ? std::string(to_string(node.primitive)) : node.op,
                .attributes = node.attributes,
                .node = id};
  std::span<const ValueId> inputs = node.inputs;
  std::span<const ValueId> outputs = node.outputs;
  if (const Source* source = opened_source(graph_, node);
      source != nullptr && !source->rule.empty() && contains(source->outputs, node.outputs[0])) {
    added.op = source->op;  // rebuilt as it was matched
    added.attributes = source->attributes;
    inputs = source->inputs;
    outputs = source->outputs;
  }
  if (node.region) added.attributes.set("rule", node.region->rule);
  if (node.primitive == Primitive::weight) added.attributes.set("name", graph_[outputs[0]].name);
  for (const ValueId input : inputs) added.inputs.push_back(host_value(input, edit));
  for (const ValueId output : outputs) added.results.push_back(output ? graph_.type(output) : TensorType());
  added.id = added_count_++;
  add_operator({.kind = HostValue::Kind::added, .owner = added.id}, inputs, outputs);
  edit.added.push_back(std::move(added));
}

HostValue EditLog::as_host_value(std::pair<std::uint32_t, std::uint32_t> holder, ValueId value) const {
  const Operator& op = operators_[holder.first];
  return {.kind = op.kind, .owner = op.owner, .index = holder.second, .value = value};
}

/// Removes the slot's operators if nothing reads their results, and so on upstream: readers before what they read.
void EditLog::release(SlotId first, Edit& edit) {
  const auto is_read = [&](SlotId slot) { return slots_[slot].readers > 0; };
  for (std::vector unread{first}; !unread.empty();) {
    const Slot& slot = slots_[unread.back()];
    unread.pop_back();
    for (auto holder = slot.holders.rbegin(); holder != slot.holders.rend(); ++holder) {
      Operator& op = operators_[holder->first];
      if (op.stays || op.removed || std::ranges::any_of(op.results, is_read)) continue;
      op.removed = true;
      (op.kind == HostValue::Kind::added ? edit.withdrawn : edit.removed).push_back(op.owner);
      for (const SlotId operand : op.operands) {
        if (--slots_[current(operand)].readers == 0) unread.push_back(current(operand));
      }
    }
  }
}

EditLog::SlotId EditLog::current(SlotId slot) const {
  while (const std::optional<SlotId> moved_to = slots_[slot].moved_to) slot = *moved_to;
  return slot;
}

bool EditLog::is_live(SlotId slot) const { return slots_[slot].value && graph_.is_live(slots_[slot].value); }

/// The normal form bypasses nodes that the host's graph still goes through: a slice that misses an update reads the
/// tensor before the update. If a rule then replaces the update, the host's slice would keep the original alive, and
/// that may write in place. So final edits give the host the same bypass. They also replace by its primitives any
/// operator inside which a rule rewrote a value.
std::vector<Edit> EditLog::take() && {
  const auto live = [&](SlotId slot) { return is_live(slot); };
  std::vector<bool> is_obsolete(slots_.size());
  const auto mark_obsolete = [&](const Operator& op) {
    for (const SlotId slot : op.results) is_obsolete[slot] = !is_live(slot);
  };
  for (const Operator& op : operators_) {
    if (op.computed && !op.stays && std::ranges::none_of(op.results, live)) mark_obsolete(op);
  }
  std::vector<std::pair<SlotId, std::uint32_t>> outdated;  // each with the operator that holds it
  for (std::uint32_t i = 0; i < operators_.size(); ++i) {
    const Operator& op = operators_[i];
    if (op.kind != HostValue::Kind::result || op.stays || op.removed) continue;
    const auto obsolete = [&](SlotId operand) { return is_obsolete[current(operand)]; };
    if (!altered_.contains(op.source) && std::ranges::none_of(op.operands, obsolete)) continue;
    mark_obsolete(op);
    for (const SlotId slot : op.results) {
      if (is_live(slot)) outdated.emplace_back(slot, i);
    }
  }
  for (const auto& [slot, op] : outdated) replace_holders(slot, op);
  return std::move(edits_);
}

/// Replaces the slot's holders from the operator `first` on, since later ones may be copies of its result.
void EditLog::replace_holders(SlotId slot, std::uint32_t first) {
  auto& holders = slots_[slot].holders;
  const auto begin = std::ranges::find_if(holders, [&](const auto& holder) { return holder.first == first; });
  if (begin == holders.end()) return;
  Slot left{.holders = {begin, holders.end()}};
  holders.erase(begin, holders.end());
  const auto holding = static_cast<SlotId>(slots_.size());
  slots_.push_back(std::move(left));

  Edit& edit = edits_.emplace_back("", Action::rewrite);
  const ValueId value = slots_[slot].value;
  const HostValue replacement = host_value(value, edit);
  for (const auto& holder : slots_[holding].holders) {
    std::ranges::replace(operators_[holder.first].results, slot, holding);
    if (!operators_[holder.first].removed) edit.replaced.push_back({as_host_value(holder, value), replacement});
  }
  release(holding, edit);
}

}  // namespace fusible
