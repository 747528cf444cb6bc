#pragma once

#include <functional>
#include <span>
#include <vector>

#include "fusible/graph.h"

// The slow, obvious reference.
namespace fusible {

enum class Precision : std::uint8_t {
  own,  // every value rounds to its own type
  f64,  // floats are held as f64, and only the casts that the graph spells out round
};

/// Throws `Error`, naming the operator, if the graph has an opaque node.
void check_evaluable(const Graph& graph);

/// The inputs, with the graph's defaults for those that are `Tensor()` or left off the end.
std::vector<Tensor> with_defaults(const Graph& graph, std::span<const Tensor> given);

/// Checks the inputs against the graph's and reads the symbols off their shapes. Throws `Error`, naming the input.
SizeValues bind_sizes(const Graph& graph, std::span<const Tensor> inputs, SizeValues known = {});

/// The same values in another type, to which they round.
Tensor converted(const Tensor& tensor, DType dtype);

/// Runs one node, or a region's nodes. Throws `Error`, naming the operator, on an opaque one.
std::vector<Tensor> evaluate_node(const Graph& graph, const Node& node, std::span<const Tensor> inputs,
                                  const SizeValues& sizes, Precision precision = Precision::own);

/// Stands in for the evaluator on a region, such as by running its kernel.
using RegionRunner = std::function<std::vector<Tensor>(NodeId, std::span<const Tensor>, const SizeValues&)>;

/// Stands in for `evaluate_node` on each primitive but the collectives, inside regions too.
using PrimitiveRunner = std::function<Tensor(const Node&, std::span<const Tensor>, const SizeValues&)>;

struct EvaluateOptions {
  Precision precision = Precision::own;
  SizeValues sizes;  // of symbols that the inputs' shapes do not settle
  RegionRunner run_region;
  PrimitiveRunner run_primitive;
};

/// The graph's outputs for its inputs, both in order. An input that has a default may be `Tensor()`, or left off the
/// end.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs, const EvaluateOptions& options = {});

/// A list of tensors for each rank of a process group.
using Ranks = std::vector<std::vector<Tensor>>;

/// Runs the graph on all ranks in step. Every collective spans them all, whatever its group.
Ranks evaluate_ranks(const Graph& graph, const Ranks& inputs, const EvaluateOptions& options = {});

}  // namespace fusible
