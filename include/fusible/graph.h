#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fusible/datum.h"
#include "fusible/primitive.h"
#include "fusible/tensor.h"

namespace fusible {

struct TensorType {
  DType dtype = DType::unknown;
  std::optional<Shape> shape;  // absent when even the rank is unknown
  Shape strides;               // in elements; empty when dense and row-major

  /// Whether primitives can take it: both the element type and the rank are known.
  [[nodiscard]] bool is_known() const { return dtype != DType::unknown && shape.has_value(); }
  [[nodiscard]] const Shape& dims() const;  // throws if the rank is unknown
  [[nodiscard]] int rank() const { return static_cast<int>(dims().size()); }
  [[nodiscard]] const Size& dim(std::int64_t axis) const;  // from either end
  [[nodiscard]] Size stride(std::int64_t axis) const;
  [[nodiscard]] Size count() const;
  [[nodiscard]] Size bytes() const;
  bool operator==(const TensorType&) const = default;
};

/// As `.fuse` text: `f32[t, 64]`, `f32[t, g] strides [1, t]`, `f32[..]`.
std::string to_string(const TensorType& type);

/// Reads a stored tensor when it is needed, which rewriting never does.
using TensorLoader = std::function<Tensor()>;

struct Value {
  TensorType type;
  std::string name;           // the user's, where the user gave one
  NodeId producer;            // none for an input of the graph
  std::vector<NodeId> users;  // live nodes, once for each operand, in no promised order
  int output_count = 0;       // how many of the graph's outputs it is
  ValueId replacement;        // what a rewrite put in its place

  [[nodiscard]] std::size_t use_count() const { return users.size() + static_cast<std::size_t>(output_count); }
};

struct Region;

struct Node {
  Primitive primitive = Primitive::opaque;
  bool has_effects = false;  // it mutates or draws random numbers: never dropped, and nothing moves across it
  SourceId source;
  std::vector<ValueId> inputs;   // an opaque node's absent operand is none
  std::vector<ValueId> outputs;  // one, unless opaque or a region
  Attributes attributes;
  std::string op;                              // of an opaque node, such as "onnx::Conv" or "my::tag"
  std::shared_ptr<const TensorLoader> weight;  // null in a weight-free graph
  std::shared_ptr<const Region> region;
};

/// The body of a fused node: copies of the matched nodes, in order. They use the value ids of the enclosing graph. The
/// fused node's inputs are the values that they read from outside, and its outputs are those of their results that the
/// rest of the graph reads. An id that a member produces refers, inside the body, to that member's result.
struct Region {
  std::string rule;
  std::vector<Node> nodes;
};

/// Provenance: an operator of the host's graph, such as a `Gemm`, and the primitive nodes that it was decomposed into.
/// There are none if it was constant-folded or merged with an equal operator.
struct Source {
  std::string op;               // "onnx::Gemm"
  std::string name;             // the user's
  std::uint64_t tag = 0;        // the host's own handle
  std::string location;         // such as a line of Python
  std::vector<ValueId> inputs;  // as imported: see `Graph::resolve`. An absent operand is none
  std::vector<ValueId> outputs;
  Attributes attributes;
  std::vector<NodeId> nodes;  // those made for it
  std::string rule;           // the rule that built it, if the host did not
};

struct GraphInput {
  ValueId value;
  std::shared_ptr<const TensorLoader> fallback;  // the input's default value, which the caller may override
};

struct GraphOutput {
  std::string name;
  ValueId value;
};

/// A pure dataflow graph, always in topological order. Ids stay valid through edits and copies: a removed node can
/// still be read, but is no longer live.
class Graph {
 public:
  std::string name;
  SizeFacts facts;

  [[nodiscard]] const Value& operator[](ValueId id) const { return values_[id.index]; }
  [[nodiscard]] const Node& operator[](NodeId id) const { return nodes_[id.index]; }
  [[nodiscard]] const Source& operator[](SourceId id) const { return sources_[id.index]; }
  [[nodiscard]] const TensorType& type(ValueId id) const { return values_[id.index].type; }
  /// Null for an input of the graph.
  [[nodiscard]] const Node* producer(ValueId id) const {
    const NodeId node = values_[id.index].producer;
    return node ? &nodes_[node.index] : nullptr;
  }

  [[nodiscard]] const std::vector<GraphInput>& inputs() const { return inputs_; }
  [[nodiscard]] const std::vector<GraphOutput>& outputs() const { return outputs_; }
  [[nodiscard]] std::vector<NodeId> nodes() const;  // the live ones, in order
  [[nodiscard]] bool is_live(NodeId id) const { return places_[id.index].live; }
  /// An input, or a result of a live node.
  [[nodiscard]] bool is_live(ValueId id) const;
  /// A number that increases in topological order. An edit may renumber nodes, so compare positions only between edits.
  [[nodiscard]] std::uint64_t position(NodeId id) const { return places_[id.index].position; }
  /// The value that stands for this one after all replacements.
  [[nodiscard]] ValueId resolve(ValueId id) const;

  /// One more than the highest id, removed ones included: the size of a side table indexed by id.
  [[nodiscard]] std::size_t value_slots() const { return values_.size(); }
  [[nodiscard]] std::size_t node_slots() const { return nodes_.size(); }
  [[nodiscard]] std::size_t source_slots() const { return sources_.size(); }

  // Edits. These neither infer nor normalise: see `GraphBuilder`. They invalidate references into the graph.
  ValueId add_input(std::string name, TensorType type, std::shared_ptr<const TensorLoader> fallback = {});
  void add_output(std::string name, ValueId value);
  ValueId add_value(TensorType type);  // for the `outputs` of a node about to be inserted
  /// Puts the node after `anchor`, or last, and makes it the producer of its outputs.
  NodeId insert(Node node, NodeId anchor = {});
  /// Takes a node out, whether or not its results are read: the caller gives those another producer.
  void remove(NodeId id);
  /// Removes the node if nothing reads it and it has no effects, then likewise the nodes that it read.
  void remove_if_unused(NodeId id);
  void remove_unused();
  /// Moves nodes, which are given in order, to just after `anchor`.
  void move_after(NodeId anchor, std::span<const NodeId> moved);
  /// Makes the graph's outputs and the nodes not in `except` read `to` in place of `from`, inside regions too.
  void replace(ValueId from, ValueId to, std::span<const NodeId> except = {});
  SourceId add_source(Source source);
  Source& edit(SourceId id) { return sources_[id.index]; }
  void set_name(ValueId id, std::string name);
  void set_type(ValueId id, TensorType type);
  /// Rewrites every size in types and attributes by `facts`, after those were narrowed.
  void simplify_sizes();

 private:
  struct Place {
    std::uint64_t position = 0;
    NodeId previous;
    NodeId next;
    std::uint32_t first_use = 0;  // in `use_slots_`
    bool live = false;
  };
  void link(NodeId id, NodeId anchor);
  void unlink(NodeId id);
  void spread_positions(NodeId crowded);
  void add_use(NodeId user, std::size_t operand);
  void drop_use(NodeId user, std::size_t operand);

  std::vector<Value> values_;
  std::vector<Node> nodes_;
  std::vector<Place> places_;
  std::vector<std::uint32_t> use_slots_;  // for each operand of each node, where it is among the value's users
  std::vector<Source> sources_;
  std::vector<GraphInput> inputs_;
  std::vector<GraphOutput> outputs_;
  NodeId first_;
  NodeId last_;
};

/// A region's node as a graph of its own, with inputs and outputs in the node's order and the same symbols and facts.
Graph region_graph(const Graph& graph, const Node& region);

/// The user's name for a node, or else for its first result.
std::string display_name(const Graph& graph, const Node& node);

}  // namespace fusible
