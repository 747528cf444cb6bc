// The one custom operator, which runs any region as a kernel, and the entry point by which ONNX Runtime finds it.
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <onnxruntime_cxx_api.h>

#include "backends/cpu/threads.h"
#include "fusible/tensor.h"
#include "onnx/element_type.h"
#include "onnx/kernel_operator.h"
#include "onnxruntime/shared_region.h"
#include "support/text.h"

namespace fusible::ort {
namespace {

namespace stored = onnx::kernel_operator;

/// That of ONNX Runtime 1.17, the first to lend its threads. Nothing here may call a later function.
constexpr std::uint32_t api_version = 17;

/// A failure becomes a status, since no exception may cross the C API.
template <class Work>
OrtStatusPtr as_status(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, error.what());
  }
}

template <class T>
T attribute(Ort::ConstKernelInfo node, const char* name) try {
  return node.GetAttribute<T>(name);
} catch (const Ort::Exception&) {
  throw Error(fmt::format("its attribute '{}' is missing, or of another type", name));
}

Signature signature_of(Ort::ConstKernelInfo node) {
  const auto dtype = [](const Ort::TypeInfo& type) {
    if (type.GetONNXType() != ONNX_TYPE_TENSOR) throw Error("its inputs and outputs must be tensors");
    return onnx::dtype_of_code(type.GetTensorTypeAndShapeInfo().GetElementType());
  };
  Signature signature;
  for (std::size_t i = 0; i < node.GetInputCount(); ++i) signature.inputs.push_back(dtype(node.GetInputTypeInfo(i)));
  for (std::size_t i = 0; i < node.GetOutputCount(); ++i) signature.outputs.push_back(dtype(node.GetOutputTypeInfo(i)));
  return signature;
}

std::shared_ptr<SharedRegion> region_of(Ort::ConstKernelInfo node) try {
  if (const auto format = attribute<std::int64_t>(node, stored::format_attribute); format != stored::format) {
    throw Error(fmt::format("it has format {}, and this version of Fusible reads format {}", format, stored::format));
  }
  const auto numerics = attribute<std::string>(node, stored::numerics_attribute);
  if (numerics != "fast" && numerics != "exact") {
    throw Error(fmt::format("its numerics must be 'fast' or 'exact', not {}", quote(numerics)));
  }
  return SharedRegion::of(
      {attribute<std::string>(node, stored::region_attribute), signature_of(node), numerics == "exact"});
} catch (const std::exception& error) {
  throw Error(fmt::format("Fusible cannot load the node {}: {}", quote(node.GetNodeName()), error.what()));
}

cpu::ParallelFor threads_of(Ort::KernelContext context) {
  using Task = std::function<void(std::int64_t)>;
  return [context](std::int64_t count, const Task& task) {
    const auto run = [](void* erased, std::size_t index) {
      (*static_cast<Task*>(erased))(static_cast<std::int64_t>(index));
    };
    context.ParallelFor(run, static_cast<std::size_t>(count), /*num_batch=*/0, const_cast<Task*>(&task));
  };
}

/// Memory from the session's arena, which aligns it to 64 bytes.
class Scratch {
 public:
  Scratch(Ort::KernelContext context, std::size_t bytes)
      : arena_(context.GetAllocator(*Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault))),
        memory_(arena_.GetAllocation(bytes)) {}

  void* data() { return memory_.get(); }

 private:
  Ort::Allocator arena_;
  Ort::MemoryAllocation memory_;
};

/// The runtime takes an input at any address, such as an array within a message, but a kernel needs whole elements.
void* aligned_input(void* data, DType dtype, const std::vector<std::int64_t>& shape, std::vector<Tensor>& copies) {
  if (reinterpret_cast<std::uintptr_t>(data) % static_cast<unsigned>((bit_width(dtype) + 7) / 8) == 0) return data;
  const auto bytes = copies.emplace_back(dtype, shape).bytes();
  if (!bytes.empty()) std::memcpy(bytes.data(), data, bytes.size());
  return bytes.data();
}

class RegionNode {
 public:
  explicit RegionNode(Ort::ConstKernelInfo node) : region_(region_of(node)) {}

  OrtStatusPtr ComputeV2(OrtKernelContext* context) const {
    return as_status([&] { run(Ort::KernelContext(context)); });
  }

 private:
  void run(Ort::KernelContext context) const {
    const Graph& graph = region_->graph();
    SharedRegion::Shapes shapes(graph.inputs().size());
    std::vector<Tensor> copies;
    std::vector<void*> tensors;
    tensors.reserve(shapes.size() + graph.outputs().size());
    for (std::size_t index = 0; index < shapes.size(); ++index) {
      // Reading a constant value's data takes a later API.
      Ort::UnownedValue input(const_cast<OrtValue*>(static_cast<const OrtValue*>(context.GetInput(index))));
      shapes[index] = input.GetTensorTypeAndShapeInfo().GetShape();
      const DType dtype = graph.type(graph.inputs()[index].value).dtype;
      tensors.push_back(aligned_input(input.GetTensorMutableRawData(), dtype, shapes[index], copies));
    }
    const Kernel::Call call = region_->bind(shapes);
    for (std::size_t index = 0; const Kernel::Call::Output& output : call.outputs()) {
      tensors.push_back(context.GetOutput(index++, output.shape).GetTensorMutableRawData());
    }
    std::optional<Scratch> scratch;
    if (call.scratch_bytes() > 0) scratch.emplace(context, call.scratch_bytes());
    const cpu::BorrowedThreads threads(threads_of(context));
    call.launch(tensors, scratch ? scratch->data() : nullptr);
  }

  std::shared_ptr<SharedRegion> region_;
};

/// It takes and yields any number of tensors, of any types. The model states those of its results.
struct RegionOperator : Ort::CustomOpBase<RegionOperator, RegionNode, /*WithStatus=*/true> {
  RegionOperator() { version = api_version; }

  static const char* GetName() { return stored::op_type; }
  static OrtStatusPtr CreateKernelV2(const OrtApi& /*api*/, const OrtKernelInfo* node, void** made) {
    return as_status([&] { *made = new RegionNode(Ort::ConstKernelInfo(node)); });
  }

  static std::size_t GetInputTypeCount() { return 1; }
  static auto GetInputType(std::size_t /*index*/) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED; }
  static auto GetInputCharacteristic(std::size_t /*index*/) { return INPUT_OUTPUT_VARIADIC; }
  static bool GetVariadicInputHomogeneity() { return false; }

  static std::size_t GetOutputTypeCount() { return 1; }
  static auto GetOutputType(std::size_t /*index*/) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED; }
  static auto GetOutputCharacteristic(std::size_t /*index*/) { return INPUT_OUTPUT_VARIADIC; }
  static bool GetVariadicOutputHomogeneity() { return false; }
};

/// Never destroyed: sessions may be static too.
OrtCustomOpDomain* make_domain(const OrtApi& api) {
  Ort::InitApi(&api);
  Ort::CustomOpDomain domain(stored::domain);
  domain.Add(new RegionOperator);
  return domain.release();
}

void add_domain(const OrtApi& api, Ort::UnownedSessionOptions options) {
  static OrtCustomOpDomain* const domain = make_domain(api);
  // Options may serve many sessions, and with a domain twice they serve none. The mark is their address, because the
  // copy that Python's `get_session_options` gives has their entries, but not their domains.
  constexpr const char* mark = "fusible.registered";
  const std::string address = fmt::to_string(fmt::ptr(static_cast<OrtSessionOptions*>(options)));
  if (options.HasConfigEntry(mark) && options.GetConfigEntry(mark) == address) return;
  options.Add(domain).AddConfigEntry(mark, address.c_str());
}

}  // namespace
}  // namespace fusible::ort

extern "C" [[gnu::visibility("default")]] OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                       const OrtApiBase* host) {
  using namespace fusible::ort;
  const OrtApi* api = host->GetApi(api_version);
  if (api == nullptr) return host->GetApi(1)->CreateStatus(ORT_FAIL, "Fusible needs ONNX Runtime 1.17 or later");
  return as_status([&] { add_domain(*api, Ort::UnownedSessionOptions(options)); });
}
