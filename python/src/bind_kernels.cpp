// Regions as kernels.
#include "backends/cuda/toolkit.h"
#include "fusible/kernels.h"
#include "lang/host_numbers.h"
#include "launcher.h"
#include "op_call.h"
#include "runtime/regions.h"

namespace fusible::python {

using namespace nb::literals;

void bind_kernels(nb::module_& module) {
  module.def("target_for", &target_for);
  module.def("why_no_kernels", &why_no_kernels);
  module.def("add_package_folder", &cuda::add_package_folder);
  module.def("check_target", &check_target);
  module.def("default_target", &default_target);
  module.def("compile_jobs", &runtime::compile_jobs);
  module.def("kernel_count", [] { return compile_counts().compiled + compile_counts().cached; });
  const nb::exception<NeedsValue> needs_value(module, "NeedsValue");
  module.def("op_graph", [](const RuleSet& rules, std::string op, std::vector<std::optional<TensorType>> tensors,
                            Attributes attributes, std::vector<std::string> open,
                            std::map<std::size_t, DType> result_dtypes, bool exact) {
    return graph_of(rules, {std::move(op), std::move(tensors), std::move(attributes), std::move(open),
                            std::move(result_dtypes), exact});
  });
  module.def("describe", &describe, "region"_a, "strides"_a, "orders"_a, "fresh"_a = std::vector<std::size_t>());
  module.def("describe_in_pieces", &describe_in_pieces);
  nb::class_<DescribedRegion>(module, "Region")
      .def(nb::init<std::string, bool>())
      .def_prop_ro("graph", &DescribedRegion::graph)
      .def_prop_ro("given_sizes", &DescribedRegion::given_sizes)
      .def("unfused", &DescribedRegion::unfused)
      .def("tune", &DescribedRegion::tune)
      .def("store", &DescribedRegion::store)
      .def("restore", &DescribedRegion::restore)
      .def("compile_ahead", &DescribedRegion::compile_ahead, nb::call_guard<nb::gil_scoped_release>())
      .def("is_compiled", &DescribedRegion::is_compiled);
  nb::class_<Binding>(module, "Binding")
      .def(nb::init<std::shared_ptr<DescribedRegion>, std::string, std::vector<std::int64_t>, nb::callable,
                    std::vector<std::size_t>>());
  nb::class_<Launcher>(module, "Launcher")
      .def(nb::init<nb::handle, nb::callable>())
      .def("launch", &Launcher::launch)
      .def("launch_into", &Launcher::launch_into);
}

}  // namespace fusible::python
