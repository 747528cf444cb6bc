#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "rewrite/cost_model.h"
#include "rewrite/lists.h"

namespace fusible {

using GroupId = Id<struct GroupTag>;

/// A graph's nodes as kernels, if no rule took any. It describes the graph as it was, whatever is fused later.
///
/// Views that move no data belong to no group. Nor do *walls*: products, collectives and regions. The rest is grouped
/// as a fusing compiler does it, from the last node to the first:
///  - a pointwise node that need not be stored is computed where it is read, and its readers count as one kernel;
///  - any other node joins its readers if their loops agree, and if no wall needs it before they run;
///  - groups that read one tensor join on the same terms.
class KernelGroups {
 public:
  /// Without `fuses`, each operator is a group. `costs` may be null.
  KernelGroups(const Graph& graph, const CostModel* costs, bool fuses);

  [[nodiscard]] GroupId group_of(NodeId node) const {
    return node.index < nodes_.size() ? nodes_[node.index].group : GroupId{};
  }
  /// The node that yielded the value. For a member of a region, that is the node of which it is a copy.
  [[nodiscard]] NodeId producer(ValueId value) const {
    return value.index < values_.size() ? values_[value.index].producer : NodeId{};
  }
  /// The value of which this is a free view, or itself.
  [[nodiscard]] ValueId storage(ValueId value) const {
    return value.index < values_.size() && values_[value.index].storage ? values_[value.index].storage : value;
  }
  /// The nodes that read its storage, directly or through free views, in order.
  [[nodiscard]] std::span<const NodeId> readers(ValueId value) const;

  /// See `CostModel::is_written_back`.
  [[nodiscard]] bool is_written_back(ValueId value) const {
    return value.index < values_.size() && values_[storage(value).index].is_written_back;
  }

  [[nodiscard]] std::span<const NodeId> members(GroupId group) const;  // in order
  /// It is one operator, into which the host fuses nothing.
  [[nodiscard]] bool is_library_call(GroupId group) const { return groups_[group.index].is_library_call; }
  [[nodiscard]] bool reduces(GroupId group) const { return groups_[group.index].loops.kept.has_value(); }
  /// The most walls on a path from an input. Groups at one depth can run together.
  [[nodiscard]] std::uint32_t depth(GroupId group) const { return groups_[group.index].depth; }
  /// A node that would belong to it but for the limit on its size, or none.
  [[nodiscard]] NodeId left_out(GroupId group) const { return groups_[group.index].left_out; }

  /// Some members of groups, in order, with the views that they read through.
  [[nodiscard]] Fragment fragment(std::span<const NodeId> members) const;

 private:
  enum class Role : std::uint8_t { wall, view, library_call, fusible };

  struct NodeFacts {
    Role role = Role::wall;
    GroupId group;
    std::uint32_t depth = 0;
  };
  struct ValueFacts {
    NodeId producer;
    ValueId storage;  // none if it is its own
    bool is_output = false;
    bool is_written_back = false;
    bool is_sliced = false;  // as a view of its storage
  };
  /// How many elements a kernel walks, and how many of them its reductions keep.
  struct Loops {
    Size count;
    std::optional<Size> kept;
  };
  struct Group {
    Loops loops;
    GroupId joined;  // the group that it became a part of
    std::uint32_t depth = 0;
    std::uint32_t height = 0;  // the longest chain of other groups at its depth that read it
    std::uint32_t size = 0;
    bool is_library_call = false;
    NodeId left_out;
  };

  class Builder;

  const Graph& graph_;
  std::vector<NodeFacts> nodes_;
  std::vector<ValueFacts> values_;
  std::vector<Group> groups_;
  Lists<NodeId> readers_;  // by value
  Lists<NodeId> members_;  // by group
};

}  // namespace fusible
