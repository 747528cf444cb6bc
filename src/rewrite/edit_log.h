#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include <boost/container/small_vector.hpp>

#include "fusible/rewrite.h"
#include "rewrite/change.h"

namespace fusible {

/// Translates changes to the normal form into `Edit`s of the host's own graph. The two differ: the host's operators are
/// not decomposed, duplicates are not merged, and identities and shape arithmetic remain. So this keeps a
/// reference-counted shadow of the host's graph, and removes an operator when its results lose their last reader.
class EditLog {
 public:
  /// Before any change.
  explicit EditLog(const Graph& graph);

  void record(const std::string& rule, Action action, const Change& change);
  /// After the last change.
  std::vector<Edit> take() &&;

 private:
  template <class Item>
  using Few = boost::container::small_vector<Item, 2>;
  using SlotId = std::uint32_t;

  /// One of the host's operators or inputs, or an operator that an edit added.
  struct Operator {
    HostValue::Kind kind = HostValue::Kind::result;
    bool stays = false;  // an input, or it has effects
    bool removed = false;
    bool computed = false;  // when it was logged, the graph computed one of its results from operands
    SourceId source;        // of a host's operator
    std::uint64_t owner = 0;
    Few<SlotId> operands;
    Few<SlotId> results;
  };

  /// One value of the normal form, with its *holders*: the host's results that equal it. CSE and dropped identities
  /// give it several.
  struct Slot {
    ValueId value;                                         // none once it is replaced
    Few<std::pair<std::uint32_t, std::uint32_t>> holders;  // operator and index of result, the earliest first
    std::uint32_t readers = 0;
    std::optional<SlotId> moved_to;  // the slot that took over its readers
  };

  SlotId slot_of(ValueId value);
  void add_operator(Operator op, std::span<const ValueId> operands, std::span<const ValueId> results);
  HostValue host_value(ValueId value, Edit& edit);
  void add_node(NodeId id, Edit& edit);
  [[nodiscard]] HostValue as_host_value(std::pair<std::uint32_t, std::uint32_t> holder, ValueId value) const;
  void release(SlotId first, Edit& edit);
  [[nodiscard]] SlotId current(SlotId slot) const;
  [[nodiscard]] bool is_live(SlotId slot) const;
  void replace_holders(SlotId slot, std::uint32_t first);

  const Graph& graph_;
  std::vector<Operator> operators_;
  std::vector<Slot> slots_;
  std::vector<std::optional<SlotId>> slot_by_value_;
  std::set<SourceId> altered_;  // a rule rewrote a value inside these, which the host has no name for
  std::vector<Edit> edits_;
  std::uint64_t added_count_ = 0;
};

}  // namespace fusible
