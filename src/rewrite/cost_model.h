#pragma once

#include <optional>
#include <vector>

#include "fusible/graph.h"

namespace fusible {

/// Nodes in order, over the values of a graph, and those of their results that are stored.
struct Fragment {
  std::vector<const Node*> nodes;
  std::vector<ValueId> outputs;
};

/// The microseconds of a region.
struct Appraisal {
  double ours = 0;     // infinite if it has no kernel
  double library = 0;  // of the vendor's products in place of its own
  /// What the host takes for all its nodes, if that is known as a whole: it is attention, or both were measured.
  std::optional<double> host;
  bool is_near_copy = false;  // no way to split it can be much faster
  bool is_brief = false;      // the launch is much of its time
  bool is_measured = false;
};

/// Whether a decision between two estimates is worth a measurement.
inline bool is_close(double ours, double host) { return ours < 1.3 * host && host < 1.3 * ours; }

/// What choosing among matches asks of a back end. Answers for equal structures are kept, so each is cheap.
class CostModel {
 public:
  CostModel() = default;
  CostModel(const CostModel&) = delete;
  CostModel& operator=(const CostModel&) = delete;
  virtual ~CostModel() = default;

  /// Whether the host compiles the nodes that are left to it, several to a kernel. If not, it runs operator by
  /// operator.
  [[nodiscard]] virtual bool host_fuses() const = 0;
  /// A difference of fewer microseconds decides nothing.
  [[nodiscard]] virtual double noise() const = 0;
  /// Whether the host fuses nothing into its operator of this name.
  [[nodiscard]] virtual bool is_library_call(std::string_view op) const = 0;
  /// Whether the output is the new value of an input. The host's own kernel updates that in place, but it copies a
  /// region's result there.
  [[nodiscard]] virtual bool is_written_back(const GraphOutput& output) const = 0;
  /// Of the fragment as one kernel of the host's.
  [[nodiscard]] virtual double host_microseconds(const Graph& graph, const Fragment& fragment) const = 0;
  /// Of a launch for each node that computes, which only moves its operands and results.
  [[nodiscard]] virtual double copy_microseconds(const Graph& graph, const Fragment& fragment) const = 0;
  /// What a region of the fragment alone would save, if anything.
  [[nodiscard]] virtual double saving_alone(const Graph& graph, const Fragment& fragment) const = 0;
  [[nodiscard]] virtual Appraisal appraise(const Graph& graph, const Node& region) const = 0;
  /// Times it beside the host's code, if the user asked for tuning. `appraise` then gives those figures.
  virtual void measure(const Graph& graph, const Node& region) const = 0;
};

}  // namespace fusible
