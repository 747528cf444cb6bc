#include "rewrite/kernel_groups.h"

#include <ranges>

#include "graph/primitives.h"
#include "rewrite/change.h"
#include "rewrite/grow.h"

namespace fusible {
namespace {

/// Whether the elements lie side by side, in the order of the axes.
bool is_row_major(const Shape& shape, const Shape& strides) {
  Size step = 1;
  for (std::size_t axis = shape.size(); axis-- > 0 && !strides.empty(); step = step * shape[axis]) {
    if (shape[axis] != 1 && strides[axis] != step) return false;
  }
  return true;
}

/// The strides of a view that moves nothing. A reshape has none of its own unless its operand is row-major.
std::optional<Shape> strides_in_place(const Node& view, const TensorType& from, const TensorType& to) {
  if (view.primitive == Primitive::reshape) {
    return is_row_major(from.dims(), from.strides) ? std::optional(Shape()) : std::nullopt;
  }
  Shape strides;
  const int added = to.rank() - from.rank();
  for (int axis = 0; axis < to.rank(); ++axis) {
    if (view.primitive == Primitive::transpose) {
      strides.push_back(from.stride(view.attributes["perm"].list()[static_cast<std::size_t>(axis)].integer()));
    } else if (view.primitive == Primitive::broadcast) {
      strides.push_back(axis < added || from.dim(axis - added) == 1 ? Size(0) : from.stride(axis - added));
    } else {
      const bool is_cut = axis == view.attributes["axis"].integer() + to.rank();
      strides.push_back(from.stride(axis) * (is_cut ? view.attributes["step"].size() : Size(1)));
    }
  }
  return strides;
}

/// The value's type with its true strides. A view inside a decomposed operator has none recorded, so they are derived
/// from its operand's. None if that view must copy.
std::optional<TensorType> laid_out(const Graph& graph, ValueId value) {
  TensorType type = graph.type(value);
  const Node* view = graph.producer(value);
  if (view == nullptr || !is_view(*view) || view->primitive == Primitive::cast || !is_inside_operator(graph, value))
    return type;
  const std::optional<TensorType> from = laid_out(graph, view->inputs[0]);
  std::optional<Shape> strides = from ? strides_in_place(*view, *from, type) : std::nullopt;
  if (!strides) return std::nullopt;
  type.strides = std::move(*strides);
  return type;
}

/// Whether the view is really a copy, as `transpose(x).contiguous()` is: its strides cannot alias its operand's memory.
bool is_copied_view(const Graph& graph, const Node& view) {
  const TensorType& to = graph.type(view.outputs[0]);
  if (view.source && graph[view.source].op.empty()) return false;  // a rule built it
  if (!is_row_major(to.dims(), to.strides) || is_inside_operator(graph, view.outputs[0])) return false;
  const std::optional<TensorType> from = laid_out(graph, view.inputs[0]);
  const std::optional<Shape> strides = from ? strides_in_place(view, *from, to) : std::nullopt;
  return !strides || !is_row_major(to.dims(), *strides);
}

bool is_widening(const Graph& graph, const Node& node) {
  return node.primitive == Primitive::cast &&
         bit_width(graph.type(node.outputs[0]).dtype) > bit_width(graph.type(node.inputs[0]).dtype);
}

/// Whether the result's size depends on data, as that of `x[mask]` does. The host synchronises there, and fuses nothing
/// across it.
bool has_new_size(const Graph& graph, const Node& node) {
  std::vector<std::string> symbols = graph.type(node.outputs[0]).count().symbols();
  for (const ValueId input : node.inputs) {
    if (!input) continue;
    for (const std::string& known : graph.type(input).count().symbols()) std::erase(symbols, known);
  }
  return !symbols.empty() && !node.has_effects;
}

/// As the cast of an epsilon that is an input of the graph. The host works that out on the CPU, in no kernel.
bool is_on_scalars(const Graph& graph, const Node& node) {
  const auto is_scalar = [&](ValueId value) { return !value || graph.type(value).rank() == 0; };
  return is_scalar(node.outputs[0]) && std::ranges::all_of(node.inputs, is_scalar);
}

bool combines_elements(const Node& node) {
  return info(node.primitive).family == Family::reduction || info(node.primitive).family == Family::scan;
}

}  // namespace

class KernelGroups::Builder {
 public:
  Builder(KernelGroups& result, const CostModel* costs, bool fuses)
      : graph_(result.graph_),
        result_(result),
        nodes_(result.nodes_),
        values_(result.values_),
        groups_(result.groups_),
        costs_(costs),
        fuses_(fuses),
        order_(graph_.nodes()),
        by_source_(graph_.source_slots()) {}

  void run() && {
    for (const NodeId id : std::views::reverse(order_)) nodes_[id.index].role = role_of(id);
    follow_views();
    for (const NodeId id : std::views::reverse(order_)) {
      const Role role = nodes_[id.index].role;
      if (role == Role::fusible || role == Role::library_call) place(id);
      if (role == Role::wall || role == Role::library_call) {
        for (const ValueId output : graph_[id].outputs) join_siblings(output);
      }
    }
    for (const GraphInput& input : graph_.inputs()) join_siblings(input.value);
    std::vector<std::pair<std::uint32_t, NodeId>> members;
    for (const NodeId id : order_) {
      GroupId& group = nodes_[id.index].group;
      if (group = find(group); group) members.emplace_back(group.index, id);
    }
    result_.members_ = Lists<NodeId>(groups_.size(), members);
  }

 private:
  /// Called in reverse order, so its readers' roles are already known.
  [[nodiscard]] Role role_of(NodeId id) const {
    const Node& node = graph_[id];
    if (is_generated(node)) return Role::view;
    const auto is_unknown = [&](ValueId value) { return value && !graph_.type(value).is_known(); };
    if (node.outputs.empty() || !node.outputs[0] || node.primitive == Primitive::weight ||
        std::ranges::any_of(node.inputs, is_unknown) || is_unknown(node.outputs[0])) {
      return Role::wall;
    }
    if (node.primitive == Primitive::opaque)
      return is_library_call(node.op) || has_new_size(graph_, node) || is_on_scalars(graph_, node) ? Role::wall
                                                                                                   : Role::fusible;
    const Source* source = opened_source(graph_, node);
    const auto is_wall = [&](NodeId part) { return runs_once(graph_[part].primitive); };
    if (is_wall(id) || (source != nullptr && std::ranges::any_of(source->nodes, is_wall))) return Role::wall;
    const bool is_hosts = costs_ != nullptr && costs_->host_fuses() && node.source && !graph_[node.source].op.empty();
    if (is_hosts && is_library_call(graph_[node.source].op)) return Role::library_call;
    if (is_view(node) && node.primitive != Primitive::cast && !is_copied_view(graph_, node)) return Role::view;
    return fuses_ && is_widening(graph_, node) && is_read_only_in_loops(node.outputs[0]) ? Role::view : Role::fusible;
  }

  [[nodiscard]] bool is_library_call(std::string_view op) const {
    return costs_ == nullptr || !costs_->host_fuses() || costs_->is_library_call(op);
  }

  [[nodiscard]] bool is_read_only_in_loops(ValueId value) const {
    return graph_[value].output_count == 0 && std::ranges::all_of(graph_[value].users, [&](NodeId user) {
             return nodes_[user.index].role == Role::fusible;
           });
  }

  void follow_views() {
    std::vector<std::pair<std::uint32_t, NodeId>> reads;
    for (const NodeId id : order_) {
      const Node& node = graph_[id];
      NodeFacts& facts = nodes_[id.index];
      for (const ValueId output : node.outputs) {
        if (output) values_[output.index].producer = id;
      }
      for (const ValueId input : node.inputs) {
        if (!input) continue;
        const ValueId storage = result_.storage(input);
        facts.depth = std::max(facts.depth, depth_after(result_.producer(storage)));
        if (facts.role != Role::view) {
          reads.emplace_back(storage.index, id);
          continue;
        }
        ValueFacts& view = values_[node.outputs[0].index];
        view.storage = storage;
        view.is_sliced = values_[input.index].is_sliced || node.primitive == Primitive::slice;
      }
    }
    for (const GraphOutput& output : graph_.outputs()) {
      ValueFacts& facts = values_[result_.storage(output.value).index];
      facts.is_output = true;
      facts.is_written_back = facts.is_written_back || (costs_ != nullptr && costs_->is_written_back(output));
    }
    result_.readers_ = Lists<NodeId>(values_.size(), reads);
  }

  [[nodiscard]] std::uint32_t depth_after(NodeId id) const {
    if (!id || graph_[id].inputs.empty()) return 0;
    return nodes_[id.index].depth + (nodes_[id.index].role == Role::fusible ? 0 : 1);
  }

  GroupId find(GroupId group) {
    while (group && groups_[group.index].joined) group = groups_[group.index].joined;
    return group;
  }

  [[nodiscard]] Loops loops_of(const Node& node) const {
    const Size count = graph_.type(node.outputs[0]).count();
    return combines_elements(node) ? Loops{graph_.type(node.inputs[0]).count(), count} : Loops{count, std::nullopt};
  }

  [[nodiscard]] static bool agree(const Loops& a, const Loops& b) {
    if (a.kept && b.kept) return a.count == b.count && a.kept == b.kept;
    return a.count == b.count || a.kept == b.count || b.kept == a.count;
  }

  void place(NodeId id) {
    const Node& node = graph_[id];
    NodeFacts& facts = nodes_[id.index];
    const GroupId own{static_cast<std::uint32_t>(groups_.size())};
    groups_.push_back({.loops = loops_of(node),
                       .depth = facts.depth,
                       .size = is_view(node) ? 0U : 1U,
                       .is_library_call = facts.role == Role::library_call});
    facts.group = own;
    if (opened_source(graph_, node) != nullptr) {
      GroupId& rest = by_source_[node.source.index];
      if (rest) join(own, find(rest));
      rest = own;
    }
    if (fuses_ && facts.role == Role::fusible) join_readers(id);
  }

  void join_readers(NodeId id) {
    const Node& node = graph_[id];
    const GroupId own = find(nodes_[id.index].group);
    bool is_stored = groups_[own.index].loops.kept.has_value() || combines_elements(node);
    std::uint32_t due = UINT32_MAX;  // the depth of its first reader
    reading_.clear();
    for (const ValueId value : node.outputs) {
      if (!value) continue;
      is_stored = is_stored || values_[value.index].is_output;
      for (const NodeId reader : result_.readers(value)) {
        const NodeFacts& facts = nodes_[reader.index];
        const GroupId group = find(facts.group);
        const bool fuses = facts.role == Role::fusible && !stores_operand(graph_[reader], value);
        is_stored = is_stored || !fuses;
        if (group == own) continue;
        due = std::min(due, group ? groups_[group.index].depth : facts.depth);
        if (fuses) reading_.push_back({group, reads_in_order(graph_[reader], value)});
      }
    }
    const auto is_later = [&](const Reading& it) { return groups_[it.group.index].depth > due; };
    const bool is_shared = std::erase_if(reading_, is_later) > 0;
    is_stored = is_stored || is_shared;
    // A node may sink to its readers' depth, past library calls, unless later layers read it too, or it is part of an
    // operator whose other nodes may be needed sooner.
    const bool may_wait = !is_shared && own == nodes_[id.index].group;
    if (reading_.empty() || (!may_wait && due > groups_[own.index].depth)) return;
    // A `gather` is not inlined into a larger loop, which would repeat its two dependent loads for every element.
    const auto repeats_lookup = [&](GroupId group) {
      return node.primitive == Primitive::gather && groups_[group.index].loops.count != loops_of(node).count;
    };
    // The cycle check: two groups can merge if their heights differ by at most one, since no path between them can then
    // pass through a third.
    std::ranges::stable_sort(reading_, std::greater(), [&](const Reading& it) {
      return std::pair(groups_[it.group.index].height, !it.is_in_order);
    });
    const std::uint32_t top = groups_[reading_[0].group.index].height;
    for (const auto& [first_seen, is_in_order] : reading_) {
      const GroupId ours = find(own);
      const GroupId group = find(first_seen);
      if (ours == group) continue;
      const std::uint32_t height = groups_[group.index].height;
      const bool fits = !is_stored || (is_in_order && agree(groups_[ours.index].loops, groups_[group.index].loops));
      if (fits && !repeats_lookup(group) && std::max(groups_[ours.index].height, top) <= height + 1)
        join_if_room(id, ours, group);
      if (find(own) != find(group)) groups_[ours.index].height = std::max(groups_[ours.index].height, height + 1);
    }
  }

  /// Horizontal fusion: merges kernels that loop over all of one tensor in the same way, so that it is read once.
  void join_siblings(ValueId value) {
    if (!fuses_ || !value || !graph_.type(value).is_known()) return;
    const Size count = graph_.type(value).count();
    GroupId first;
    for (const NodeId reader : result_.readers(value)) {
      if (nodes_[reader.index].role != Role::fusible || !reads_in_order(graph_[reader], value)) continue;
      const GroupId group = find(nodes_[reader.index].group);
      const Group& next = groups_[group.index];
      if (next.loops.count != count || group == first) continue;
      if (first && groups_[first.index].depth == next.depth && groups_[first.index].height == next.height &&
          agree(groups_[first.index].loops, next.loops) && groups_[first.index].size + next.size <= max_grown_nodes) {
        join(group, first);
      } else {
        first = group;
      }
    }
  }

  /// Whether the operand must be materialised: an opaque operator that shrinks it, such as a pooling, may read each
  /// element several times.
  [[nodiscard]] bool stores_operand(const Node& reader, ValueId value) const {
    return reader.primitive == Primitive::opaque &&
           graph_.facts.less(graph_.type(reader.outputs[0]).count(), graph_.type(value).count()) == Truth::yes;
  }

  [[nodiscard]] bool reads_in_order(const Node& reader, ValueId value) const {
    const auto is_part = [&](ValueId input) {
      return input && result_.storage(input) == value && values_[input.index].is_sliced;
    };
    const bool is_elementwise = info(reader.primitive).family == Family::pointwise || combines_elements(reader) ||
                                (is_view(reader) && reader.primitive != Primitive::slice);
    return is_elementwise && std::ranges::none_of(reader.inputs, is_part);
  }

  void join_if_room(NodeId id, GroupId part, GroupId whole) {
    if (part == whole) return;
    if (groups_[part.index].size + groups_[whole.index].size <= max_grown_nodes) return join(part, whole);
    groups_[whole.index].left_out = id;
  }

  void join(GroupId part, GroupId whole) {
    Group& from = groups_[part.index];
    Group& to = groups_[whole.index];
    from.joined = whole;
    if (!to.loops.kept && from.loops.kept) to.loops = from.loops;
    to.depth = std::max(to.depth, from.depth);
    to.height = std::max(to.height, from.height);
    to.size += from.size;
  }

  struct Reading {
    GroupId group;
    bool is_in_order = false;
  };

  const Graph& graph_;
  KernelGroups& result_;
  std::vector<NodeFacts>& nodes_;
  std::vector<ValueFacts>& values_;
  std::vector<Group>& groups_;
  const CostModel* costs_;
  bool fuses_;
  std::vector<NodeId> order_;
  std::vector<GroupId> by_source_;
  std::vector<Reading> reading_;  // of the node that is being placed
};

KernelGroups::KernelGroups(const Graph& graph, const CostModel* costs, bool fuses)
    : graph_(graph), nodes_(graph.node_slots()), values_(graph.value_slots()) {
  Builder(*this, costs, fuses).run();
}

std::span<const NodeId> KernelGroups::readers(ValueId value) const { return readers_[storage(value).index]; }

std::span<const NodeId> KernelGroups::members(GroupId group) const { return members_[group.index]; }

Fragment KernelGroups::fragment(std::span<const NodeId> members) const {
  Fragment fragment;
  const auto is_outside = [&](NodeId node) { return std::ranges::find(members, node) == members.end(); };
  std::vector<const Node*> views;
  for (const NodeId member : members) {
    for (const ValueId input : graph_[member].inputs) {
      views.clear();
      for (NodeId view = input ? producer(input) : NodeId{}; view && nodes_[view.index].role == Role::view;) {
        if (contains(fragment.nodes, &graph_[view])) break;
        views.push_back(&graph_[view]);
        view = graph_[view].inputs.empty() ? NodeId{} : producer(graph_[view].inputs[0]);
      }
      fragment.nodes.insert(fragment.nodes.end(), views.rbegin(), views.rend());
    }
    fragment.nodes.push_back(&graph_[member]);
    for (const ValueId output : graph_[member].outputs) {
      if (output && (values_[output.index].is_output || std::ranges::any_of(readers(output), is_outside))) {
        fragment.outputs.push_back(output);
      }
    }
  }
  return fragment;
}

}  // namespace fusible
