#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "kernel/ir/machine.h"
#include "rewrite/cost_model.h"

namespace fusible::runtime {

/// Gives the microseconds of a region's kernel and of the host's code for the same nodes, if it can run both.
using HostTimer = std::function<std::optional<std::pair<double, double>>(Graph region)>;

/// The generator's cost model, for its own kernels and for the host's. A kernel of the host's is taken to be about as
/// fast as the generator's would be, but never far slower than a copy.
class RegionCosts : public CostModel {
 public:
  RegionCosts(std::string target, bool is_exact, bool host_fuses, HostTimer timer = {});

  [[nodiscard]] bool host_fuses() const override { return host_fuses_; }
  [[nodiscard]] double noise() const override;
  [[nodiscard]] bool is_library_call(std::string_view op) const override;
  [[nodiscard]] bool is_written_back(const GraphOutput& output) const override;
  [[nodiscard]] double host_microseconds(const Graph& graph, const Fragment& fragment) const override;
  [[nodiscard]] double copy_microseconds(const Graph& graph, const Fragment& fragment) const override;
  [[nodiscard]] double saving_alone(const Graph& graph, const Fragment& fragment) const override;
  [[nodiscard]] Appraisal appraise(const Graph& graph, const Node& region) const override;
  void measure(const Graph& graph, const Node& region) const override;

  /// Why the vendor's library should beat a region that has a product, if it should.
  [[nodiscard]] std::optional<std::string> why_vendor_is_faster(const Graph& graph, const Node& region) const;

 private:
  struct Estimate {
    double ours = 0;
    double copy = 0;  // of its inputs and outputs
    double host = 0;
    bool has_product = false;
    bool is_modelled = true;  // if not, a product's times are those of its arithmetic
    std::optional<std::string> why_slower;
  };

  [[nodiscard]] const Estimate& estimate(const Graph& graph, const Fragment& fragment) const;
  [[nodiscard]] Estimate estimate(const Graph& alone, int host_splits) const;
  [[nodiscard]] std::optional<Estimate> bare_products(const Graph& graph, const Region& region) const;
  [[nodiscard]] double least_microseconds(double bytes) const;
  [[nodiscard]] std::optional<std::pair<double, double>> measured(const Graph& graph, const Node& region) const;

  std::string target_;
  const kernel::Machine* machine_;
  bool is_exact_;
  bool host_fuses_;
  HostTimer timer_;
  mutable std::mutex mutex_;
  mutable std::map<std::size_t, std::optional<std::pair<double, double>>> measured_;  // by structure
};

}  // namespace fusible::runtime
