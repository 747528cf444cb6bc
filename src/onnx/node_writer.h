#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "fusible/graph.h"
#include "onnx/operator_name.h"
#include "onnx/proto.h"

namespace fusible::onnx {

/// Writes the nodes of a graph or of a function, by demand: asking for a value's name schedules its definition, and
/// the nodes are sorted at the end. So nothing recurses on the depth of the graph.
class NodeWriter {
 public:
  using Names = std::vector<std::string>;

  /// `known` has the versions of the domains. If it lacks one, that gets the usual opset, or version 1.
  NodeWriter(const Graph& graph, const Opsets& known);
  NodeWriter(const NodeWriter&) = delete;
  NodeWriter& operator=(const NodeWriter&) = delete;
  virtual ~NodeWriter();

  [[nodiscard]] const Graph& graph() const { return graph_; }
  [[nodiscard]] std::int64_t opset(std::string_view domain = "") const;
  /// Throws `Error` if the model is older.
  void require_opset(int version, std::string_view feature) const;

  /// Empty for an absent operand.
  std::string name(ValueId value);

  // Each adds nodes and gives the name of their result.
  std::string add(std::string_view op_type, const Names& inputs, const Attributes& attributes = {});
  Names add(std::string_view op_type, const Names& inputs, const Attributes& attributes, std::size_t result_count);
  std::string constant(const Tensor& tensor);
  std::string sizes(const Shape& elements);  // a list of i64

 protected:
  virtual std::string choose_name(ValueId value) = 0;
  virtual void define(ValueId value) = 0;
  virtual std::string fresh_name(const std::string& stem) = 0;
  virtual std::string symbolic_sizes(const Shape& elements) = 0;

  /// Where the nodes go that are added from now on: they keep this order as far as what they read allows.
  void set_place(std::size_t place) { place_ = place; }
  void schedule(std::function<void()> task);
  void run_scheduled();

  pb::NodeProto& append(std::string_view domain, std::string_view op_type, const Names& inputs, const Names& outputs);
  /// A copy of the node over other names.
  pb::NodeProto& append(const pb::NodeProto& original, const Names& inputs, const Names& outputs);
  /// Writes a primitive or an opaque operator.
  void write(const Node& node);
  pb::NodeProto& write_opaque(const Node& node);

  /// The domains of the nodes so far.
  [[nodiscard]] const Opsets& used_opsets() const { return used_; }
  /// Hands the nodes over, sorted.
  void take_nodes(const std::function<void(pb::NodeProto&&)>& take);

 private:
  pb::NodeProto& append(std::unique_ptr<pb::NodeProto> node, const Names& inputs, const Names& outputs);

  const Graph& graph_;
  const Opsets& known_;
  Opsets used_;
  std::unordered_map<std::uint32_t, std::string> names_;
  std::deque<std::pair<std::size_t, std::function<void()>>> scheduled_;
  std::vector<std::pair<std::size_t, std::unique_ptr<pb::NodeProto>>> nodes_;
  std::size_t place_ = 0;
};

/// Whether the value is a constant or a range, which reads no other.
bool is_generated(const Graph& graph, ValueId value);

}  // namespace fusible::onnx
