// Models from files, their tensors, and the kernels of whole graphs.
#include <algorithm>
#include <functional>
#include <tuple>

#include <nanobind/ndarray.h>

#include "eval/evaluate.h"
#include "fusible/onnx.h"
#include "lang/region_policy.h"
#include "long_call.h"
#include "onnx/element_type.h"
#include "onnx/export.h"
#include "onnx/import.h"
#include "onnx/kernel_operator.h"
#include "onnx/onnxruntime_policy.h"
#include "onnx/runtime_weights.h"
#include "rewrite/graph_file.h"
#include "settings.h"
#include "support/files.h"
#include "verify/graph_pair.h"

namespace fusible::python {
namespace {

using Bytes = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def(nb::init<>())
      .def("__init__",
           [](Tensor* made, DType dtype, std::vector<std::int64_t> shape, const Bytes& bytes) {
             Tensor tensor(dtype, std::move(shape));
             if (tensor.bytes().size() != bytes.size()) throw Error("a tensor's bytes do not fit its type");
             std::ranges::copy(std::as_bytes(std::span(bytes.data(), bytes.size())), tensor.bytes().begin());
             new (made) Tensor(std::move(tensor));
           })
      .def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("shape", &Tensor::shape)
      .def("bytes", [](const Tensor& tensor) { return nb::bytearray(tensor.bytes().data(), tensor.bytes().size()); });
  module.def("check_inputs", [](const Graph& graph, const std::vector<Tensor>& inputs) {
    bind_sizes(graph, with_defaults(graph, inputs));
  });
}

/// The bytes, and the folder of the external data if there is any.
nb::tuple as_tuple(const onnx::ModelInMemory& model) {
  return nb::make_tuple(nb::bytes(model.bytes.data(), model.bytes.size()),
                        model.data_folder.empty() ? std::nullopt : std::optional(model.data_folder));
}

/// `load` is `fusible._session_options.Probe`, with its options bound.
onnx::ProbeSession load_probe(nb::handle load, const onnx::ModelInMemory& probe) {
  using Read = std::function<void(std::string, int, std::vector<std::int64_t>, std::uintptr_t, std::size_t)>;
  const nb::gil_scoped_acquire lock;
  const nb::object session = load(*as_tuple(probe));
  const auto replaced = nb::cast<std::vector<std::string>>(session.attr("replaced"));
  return {.replaced = {replaced.begin(), replaced.end()},
          .read = [read = nb::cast<Read>(session.attr("read"))](const std::string& name, Tensor& into) {
            const auto address = reinterpret_cast<std::uintptr_t>(into.bytes().data());
            read(name, onnx::code_of(into.dtype()), into.shape(), address, into.bytes().size());
          }};
}

void bind_files(nb::module_& module) {
  nb::class_<OnnxModel>(module, "OnnxModel")
      .def_static("load", &onnx::load_model, long_call)
      .def_static("parse",
                  [](const RuleSet& rules, const nb::bytes& bytes) {
                    const std::string_view data(bytes.c_str(), bytes.size());
                    const LongCall call;
                    return onnx::parse_model(rules, data);
                  })
      .def_static(
          "load_for_runtime",
          [](const RuleSet& rules, const std::filesystem::path& file, const std::optional<nb::bytes>& bytes,
             nb::handle load) {
            const auto data = bytes ? std::optional(std::string_view(bytes->c_str(), bytes->size())) : std::nullopt;
            const LongCall call;
            return onnx::load_for_runtime(rules, file, data, std::bind_front(load_probe, load));
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def(
          "for_kernels",
          [](const OnnxModel& model, const RuleSet& rules, bool names_agree) {
            return onnx::import_again(model, rules, names_agree ? onnx::SameName::always : onnx::SameName::if_required);
          },
          long_call)
      .def_ro("graph", &OnnxModel::graph)
      .def_prop_ro("external_data_files", &external_data_files)
      .def(
          "save",
          [](const OnnxModel& model, const Graph& graph, const std::filesystem::path& file) {
            save_onnx({graph, model.origin}, file);
          },
          long_call)
      .def("serialize_for_runtime",
           [](const OnnxModel& model, const Graph& graph) {
             return as_tuple([&] {
               const LongCall call;
               return onnx::serialize_for_runtime({graph, model.origin});
             }());
           })
      .def("serialize", [](const OnnxModel& model, const Graph& graph) {
        std::string bytes;
        {
          const LongCall call;
          bytes = serialize_onnx({graph, model.origin});
        }
        return nb::bytes(bytes.data(), bytes.size());
      });
  module.def("with_kernel_operators", &onnx::with_kernel_operators, long_call);
  module.def("defer_to_onnxruntime",
             [](Settings& settings, const RuleSet& rules) { onnx::defer_to_onnxruntime(settings.rewrite, rules); });
  module.def("write_file", &write_file);
  nb::class_<GraphFile>(module, "GraphFile")
      .def_static("load", &load_graph_with, long_call)
      .def_static("parse", &parse_graph, long_call)
      .def_ro("graph", &GraphFile::graph)
      .def_ro("rules", &GraphFile::rules)
      .def_prop_ro("values", [](const GraphFile& file) { return file.options.options; })
      .def_prop_ro("pipeline", [](const GraphFile& file) { return file.options.pipeline; })
      .def_prop_ro("disabled", [](const GraphFile& file) { return file.options.disabled; })
      .def_prop_ro("target", [](const GraphFile& file) { return file.options.target; })
      .def_prop_ro("exact", [](const GraphFile& file) { return policy_of(file.options).exact; })
      .def_prop_ro("forces_cores", [](const GraphFile& file) { return policy_of(file.options).forces_cores; })
      .def_prop_ro("weighs_small_products",
                   [](const GraphFile& file) { return policy_of(file.options).weighs_small_products; });
  module.def("is_kernel_folder", &is_kernel_folder);
  nb::class_<KernelFolder>(module, "KernelFolder")
      .def_static("load", &load_kernel_folder, long_call)
      .def_ro("graph", &KernelFolder::graph)
      .def_prop_ro("target", [](const KernelFolder& folder) { return folder.options.target; })
      .def_prop_ro("path", [](const KernelFolder& folder) { return folder.options.kernels_from; });
}

/// Kernels and the evaluator run without the rules that declare foreign operators.
Graph opened(Graph graph, const RuleSet& rules) {
  verify::open_meanings(graph, rules.program());
  return graph;
}

void bind_whole_graphs(nb::module_& module) {
  nb::class_<KernelSummary>(module, "KernelSummary")
      .def_ro("name", &KernelSummary::name)
      .def_ro("uses", &KernelSummary::uses)
      .def_ro("threads", &KernelSummary::threads)
      .def_ro("registers", &KernelSummary::registers)
      .def_ro("shared_bytes", &KernelSummary::shared_bytes)
      .def_ro("spilled_bytes", &KernelSummary::spilled_bytes);
  module.def(
      "write_kernels",
      [](const Graph& model, const Graph& rewritten, const RuleSet& rules, const Settings& settings,
         const std::filesystem::path& folder, std::string name, std::optional<bool> weights) {
        const Graph graph = opened(rewritten, rules);
        const Weights when = !weights ? Weights::if_small : *weights ? Weights::always : Weights::never;
        std::vector<KernelSummary> written =
            write_kernels(graph, settings.kernels, folder, {std::move(name), &model, when});
        return std::pair(std::move(written), to_json(explain_kernels(graph, settings.kernels, {}, Serving::any_sizes)));
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), long_call);
  module.def(
      "bench",
      [](const Graph& rewritten, const RuleSet& rules, const Settings& settings, const SizeValues& sizes) {
        return to_json(bench_kernels(opened(rewritten, rules), settings.kernels, sizes));
      },
      long_call);
  module.def(
      "execute",
      [](const Graph& rewritten, const RuleSet& rules, const Settings& settings, const std::vector<Tensor>& inputs) {
        return Executor(opened(rewritten, rules), settings.kernels).run(inputs);
      },
      long_call);
}

}  // namespace

void bind_models(nb::module_& module) {
  bind_tensor(module);
  bind_files(module);
  bind_whole_graphs(module);
}

}  // namespace fusible::python
