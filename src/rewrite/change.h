#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "fusible/graph.h"

// What fusing and replacing have in common.
namespace fusible {

/// Why a match was not applied. The graph is as it was.
struct Refusal {
  std::string reason;
};

template <class Result>
using OrRefusal = std::variant<Result, Refusal>;

struct Change {
  std::vector<NodeId> added;
  /// From and to. They are the same where a region now yields the value.
  std::vector<std::pair<ValueId, ValueId>> replaced;
};

template <class Item>
bool contains(const std::vector<Item>& items, const Item& item) {
  return std::ranges::find(items, item) != items.end();
}

/// The constraints on reordering. Nodes with side effects never move, and nothing moves across one. Collectives keep
/// their relative order, or ranks would deadlock.
class Effects {
 public:
  explicit Effects(const Graph& graph);

  /// A node with side effects from `first` to `last`, or none.
  [[nodiscard]] NodeId between(NodeId first, NodeId last) const;
  [[nodiscard]] bool empty() const { return nodes_.empty(); }
  /// Why the nodes, which are in order, may not go to just after `last`.
  [[nodiscard]] std::optional<Refusal> check_moving(const std::vector<NodeId>& nodes, NodeId last) const;
  /// The last collective among the nodes, or none.
  [[nodiscard]] NodeId last_collective(const std::vector<NodeId>& nodes) const;
  /// When a rewrite replaces a collective, the opaque operators and collectives that it built are ordered as
  /// collectives from then on.
  void note_replaced(const std::vector<NodeId>& matched, const Change& change);

 private:
  const Graph& graph_;
  std::vector<NodeId> nodes_;
  std::vector<NodeId> collectives_;
};

/// A view or a cast: cheap to run twice.
bool is_view(const Node& node);
/// A collective, or an opaque operator, which may hold one.
bool may_communicate(const Node& node);
/// A constant or `iota` that a kernel computes inline, with no input tensor.
bool is_generated(const Node& node);

/// The host's operator that the node is a part of, if it was opened into several.
const Source* opened_source(const Graph& graph, const Node& node);

/// Whether the value is an intermediate of a decomposed operator, such as a `Gemm`'s product before its bias. The
/// host's graph has no such value.
bool is_inside_operator(const Graph& graph, ValueId value);

/// The user's name for a node, quoted for a message.
std::string quoted_name(const Graph& graph, NodeId node);

Refusal cycle_through(const Graph& graph, NodeId node);
Refusal crosses_effect(const Graph& graph, NodeId node);

}  // namespace fusible
