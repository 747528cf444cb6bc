#include "launcher.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

namespace fusible::python {
namespace {

/// A server meets many token counts. Fitting again compiles nothing.
constexpr std::size_t most_fitted = 4096;

std::int64_t identity_of(nb::handle object) { return std::bit_cast<std::intptr_t>(object.ptr()); }

/// As in PyTorch, a scalar on the CPU may join tensors on a GPU.
bool goes_by_value(const BorrowedTensor& tensor, TensorDevice device) {
  return device.kind != DeviceKind::cpu && tensor.device.kind == DeviceKind::cpu && tensor.view.shape.empty() &&
         is_float(tensor.view.dtype);
}

std::uint32_t f32_bits(const TensorView& scalar) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, scalar.data, static_cast<std::size_t>(bit_width(scalar.dtype) / 8));
  return std::bit_cast<std::uint32_t>(static_cast<float>(decode_float(bits, scalar.dtype)));
}

}  // namespace

struct Launcher::Fitted {
  Kernel::Call call;
  std::vector<nb::object> makers;   // of the outputs, and then of the scratch memory if there is any
  std::vector<nb::object> objects;  // the key may hold their addresses
};

std::size_t Launcher::KeyHash::operator()(const Key& key) const {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(key.data()), key.size() * sizeof(key[0])});
}

Launcher::Launcher(nb::handle torch, nb::callable bind)
    : tensor_type_(torch.attr("Tensor")),
      parameter_type_(torch.attr("nn").attr("Parameter")),
      dtype_type_(torch.attr("dtype")),
      is_grad_enabled_(torch.attr("is_grad_enabled")),
      requires_grad_(nb::steal(PyUnicode_InternFromString("requires_grad"))),
      is_neg_(tensor_type_.attr("is_neg")),
      bind_(std::move(bind)),
      exchange_(tensor_type_) {}

bool Launcher::needs_dispatcher(nb::handle tensor) const {
  if (!tensor.type().is(tensor_type_) && !tensor.type().is(parameter_type_)) return true;
  return (nb::getattr(tensor, requires_grad_).is(Py_True) && is_grad_enabled_().is(Py_True)) ||
         is_neg_(tensor).is(Py_True);
}

bool Launcher::add_constant(nb::handle argument, Key& key) const {
  key.push_back(identity_of(argument.type()));
  if (nb::isinstance<nb::float_>(argument)) {
    key.push_back(std::bit_cast<std::int64_t>(PyFloat_AsDouble(argument.ptr())));
  } else if (nb::isinstance<nb::int_>(argument)) {
    key.push_back(PyLong_AsLongLong(argument.ptr()));
    if (key.back() == -1 && PyErr_Occurred() != nullptr) nb::raise_python_error();
  } else if (nb::isinstance<nb::list>(argument) || nb::isinstance<nb::tuple>(argument)) {
    key.push_back(static_cast<std::int64_t>(nb::len(argument)));
    for (const nb::handle item : argument) {
      if (!nb::isinstance<nb::int_>(item) && !nb::isinstance<nb::float_>(item)) return false;
      add_constant(item, key);
    }
  } else {
    key.push_back(identity_of(argument));
    return argument.is_none() || nb::isinstance<nb::str>(argument) || argument.type().is(dtype_type_);
  }
  return true;
}

nb::object Launcher::launch(const nb::tuple& arguments, bool is_direct) {
  Key key;
  Tensors tensors;
  TensorDevice device;
  for (const nb::handle argument : arguments) {
    if (PyType_IsSubtype(Py_TYPE(argument.ptr()), reinterpret_cast<PyTypeObject*>(tensor_type_.ptr())) == 0) {
      if (!add_constant(argument, key)) return nb::none();
      continue;
    }
    const auto tensor = is_direct && needs_dispatcher(argument) ? std::nullopt : exchange_.borrow(argument);
    if (!tensor) return nb::none();
    const TensorView& view = tensors.emplace_back(*tensor).view;
    key.insert(key.end(), {std::ssize(view.shape), static_cast<std::int64_t>(view.dtype),
                           static_cast<std::int64_t>(tensor->device.kind), tensor->device.index});
    key.insert(key.end(), view.shape.begin(), view.shape.end());
    key.insert(key.end(), view.strides.begin(), view.strides.end());
    if (tensor->device.kind != DeviceKind::cpu) device = tensor->device;
  }
  for (const BorrowedTensor& tensor : tensors) {
    if (goes_by_value(tensor, device)) key.push_back(f32_bits(tensor.view));
  }
  const auto known = fitted_.find(key);
  const bool is_known = known != fitted_.end();
  const std::shared_ptr<const Fitted> fitted = is_known ? known->second : fit(arguments, tensors, device);
  if (!is_known) {
    if (fitted_.size() == most_fitted) fitted_.clear();
    fitted_.emplace(std::move(key), fitted);
  }
  return run(*fitted, tensors, device);
}

std::shared_ptr<const Launcher::Fitted> Launcher::fit(const nb::tuple& arguments, const Tensors& tensors,
                                                      TensorDevice device) const {
  const auto binding = nb::cast<Binding>(bind_(arguments));
  const std::vector<std::string>& symbols = binding.region->given_sizes();
  if (symbols.size() != binding.sizes.size()) throw Error("the sizes are not those of the region's description");
  SizeValues sizes;
  for (std::size_t i = 0; i < symbols.size(); ++i) sizes[symbols[i]] = binding.sizes[i];
  std::vector<std::size_t> by_value;
  std::vector<TensorView> views;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (goes_by_value(tensors[i], device)) {
      by_value.push_back(i);
      sizes[DescribedRegion::bits_symbol(i)] = f32_bits(tensors[i].view);
    } else {
      views.push_back(tensors[i].view);
    }
  }
  const auto fitted = std::make_shared<Fitted>();
  {
    const nb::gil_scoped_release unlocked;
    fitted->call = binding.region->kernel(binding.target, by_value).bind(views, sizes);
  }
  for (const auto& [dtype, shape] : fitted->call.outputs()) fitted->makers.push_back(binding.allocator(dtype, shape));
  if (const std::size_t bytes = fitted->call.scratch_bytes(); bytes > 0) {
    fitted->makers.push_back(binding.allocator(DType::u8, std::vector{bytes}));
  }
  for (const nb::handle argument : arguments) {
    if (nb::isinstance<nb::str>(argument)) fitted->objects.push_back(nb::borrow(argument));
  }
  return fitted;
}

nb::object Launcher::run(const Fitted& fitted, const Tensors& tensors, TensorDevice device) const {
  boost::container::small_vector<void*, 16> addresses;
  for (const BorrowedTensor& tensor : tensors) {
    if (!goes_by_value(tensor, device)) addresses.push_back(tensor.view.data);
  }
  nb::list results;
  nb::object scratch;
  void* scratch_address = nullptr;
  for (const nb::object& make : fitted.makers) {
    nb::object made = make();
    void* address = exchange_.borrow(made).value().view.data;
    if (results.size() < fitted.call.outputs().size()) {
      results.append(made);
      addresses.push_back(address);
    } else {
      scratch = std::move(made);
      scratch_address = address;
    }
  }
  const Queue queue = exchange_.current_queue(device);
  {
    const nb::gil_scoped_release unlocked;
    fitted.call.launch({addresses.data(), addresses.size()}, scratch_address, queue);
  }
  return results;
}

}  // namespace fusible::python
