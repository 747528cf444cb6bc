#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "fusible/context.h"
#include "fusible/graph.h"

namespace fusible {

class Builder;

struct NodeOptions {
  std::uint64_t tag = 0;  // the host's handle, which comes back in edits
  std::string name;
  std::string location;
  /// What the host knows of the results. An operator that no rule file declares has just these.
  std::vector<TensorType> results;
  bool has_effects = false;
};

/// The results of one operator. It converts to the first.
struct Results {
  std::vector<ValueId> values;

  operator ValueId() const { return values.at(0); }  // NOLINT(*-explicit-*): most operators have one result
  ValueId operator[](std::size_t index) const { return values.at(index); }
};

/// Builds a graph in the normal form from a host's operators, given in order.
class GraphBuilder {
 public:
  explicit GraphBuilder(const Context& context);
  explicit GraphBuilder(const RuleSet& rules);
  GraphBuilder(GraphBuilder&& other) noexcept;
  GraphBuilder& operator=(GraphBuilder&& other) noexcept;
  ~GraphBuilder();

  ValueId input(std::string name, TensorType type);
  ValueId constant(const Tensor& tensor);
  ValueId scalar(double value, DType dtype);
  ValueId weight(std::string name, TensorType type, TensorLoader loader = {});
  void output(std::string name, ValueId value);

  /// Adds a primitive, a standard op or a foreign operator, which is opened if it has a meaning that fits and else
  /// stays opaque. `inputs` are its tensor operands in order; an absent one is `ValueId{}`.
  Results add(std::string_view op, std::vector<ValueId> inputs, Attributes attributes = {}, NodeOptions options = {});

  [[nodiscard]] Graph& graph();
  /// Drops what no output needs and applies the rules of the normal form.
  Graph finish();

 private:
  friend Builder& primitives(GraphBuilder& builder);

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fusible
