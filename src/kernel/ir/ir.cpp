#include "kernel/ir/ir.h"

#include <array>
#include <iterator>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "graph/scalar.h"

namespace fusible::kernel {
namespace {

constexpr auto op_names = std::to_array<std::string_view>({
    "copy",
    "add",
    "sub",
    "mul",
    "neg",
    "div",
    "rem",
    "min",
    "max",
    "equal",
    "not_equal",
    "less",
    "less_equal",
    "bit_and",
    "bit_or",
    "bit_xor",
    "shift_left",
    "shift_right",
    "select",
    "convert",
    "bitcast",
    "fma",
    "abs",
    "floor",
    "ceil",
    "round",
    "sqrt",
    "pow",
    "exp",
    "exp2",
    "log",
    "log2",
    "sin",
    "cos",
    "tanh",
    "erf",
    "estimate_exp2",
    "estimate_reciprocal",
    "estimate_rsqrt",
    "estimate_tanh",
    "multiply_fragments",
    "shuffle_xor",
});
static_assert(op_names.size() == static_cast<std::size_t>(Op::shuffle_xor) + 1);

class Printer {
 public:
  Printer(const Kernel& kernel, std::string& text) : kernel_(&kernel), text_(&text) {}

  void print(const Body& body) {
    indent_ += "  ";
    for (const Statement& statement : body) {
      std::visit([this](const auto& held) { this->print(held); }, statement.held);
    }
    indent_.resize(indent_.size() - 2);
  }

 private:
  void line(std::string_view content) { *text_ += fmt::format("{}{}\n", indent_, content); }

  [[nodiscard]] std::string name(Var var) const {
    const Variable& variable = (*kernel_)[var];
    const DType dtype = variable.type.dtype;
    switch (variable.kind) {
      case Variable::Kind::literal:
        if (is_float(dtype)) return fmt::format("{:#.9g}", decode_float(variable.bits, dtype));
        return fmt::to_string(wrap_to(static_cast<std::int64_t>(variable.bits), dtype));
      case Variable::Kind::argument:
        return fmt::format("a{}", variable.bits);
      case Variable::Kind::thread:
        return "thread";
      case Variable::Kind::block:
        return "block";
      case Variable::Kind::lane:
        return "lane";
      default:
        return fmt::format("v{}", var.index);
    }
  }

  [[nodiscard]] std::string names(const std::vector<Var>& vars) const {
    std::string all;
    for (const Var var : vars) all += (all.empty() ? "" : ", ") + name(var);
    return all;
  }

  [[nodiscard]] std::string declared(Var var) const {
    const auto [dtype, lanes] = kernel_->type(var);
    return fmt::format("{}: {}{}", name(var), to_string(dtype), lanes > 1 ? fmt::format("x{}", lanes) : "");
  }

  [[nodiscard]] std::string place(const Address& address) const {
    return fmt::format("{}{}[{}] aligned {}{}", address.is_shared ? "s" : "b",
                       address.is_shared ? address.array : kernel_->parameters[address.array].buffer,
                       name(address.offset), address.alignment, address.guard ? " if " + name(address.guard) : "");
  }

  void print(const Assign& s) {
    line(fmt::format("{} = {}({})", declared(s.result), to_string(s.op), names(s.operands)));
  }
  void print(const Pick& s) { line(fmt::format("{} = pick({}) {}", declared(s.result), names(s.sources), s.lanes)); }
  void print(const Update& s) { line(fmt::format("{} <- {}", name(s.variable), name(s.value))); }
  void print(const Read& s) { line(fmt::format("{} = read {}", declared(s.result), place(s.address))); }
  void print(const Write& s) { line(fmt::format("write {} to {}", name(s.value), place(s.address))); }
  void print(const Copy& s) { line(fmt::format("copy {} to {}", place(s.from), place(s.to))); }
  void print(const Barrier& /*barrier*/) { line("barrier"); }
  void print(const Await& s) {
    for (const Address& address : s.upcoming) line("prefetch " + place(address));
    line("await");
  }
  void print(const CheckIndex& s) { line("check " + name(s.is_in_range)); }
  void print(const Loop& s) {
    line(fmt::format("for {} below {}", declared(s.counter), name(s.count)));
    print(s.body);
  }
  void print(const If& s) {
    line("if " + name(s.condition));
    print(s.body);
  }

  void print(const Function& s) {
    line(fmt::format("function {}({}){}", s.name, names(s.parameters), s.result ? " gives " + name(s.result) : ""));
    print(s.body);
  }

  void print(const Mainloop& s) {
    line(fmt::format("{}({}) with {}", s.name, names(s.sizes), fmt::join(s.settings, " ")));
  }

  const Kernel* kernel_;
  std::string* text_;
  std::string indent_;
};

}  // namespace

int Kernel::shared_bytes() const {
  int bytes = dynamic_shared_bytes;
  for (const SharedArray& array : shared) bytes += (array.count * bit_width(array.dtype) / 8 + 15) / 16 * 16;
  return bytes;
}

std::string_view to_string(Op op) { return op_names.at(static_cast<std::size_t>(op)); }

std::string to_string(const Program& program) {
  constexpr auto roles = std::to_array({"input", "output", "scratch"});
  std::string text;
  const auto out = std::back_inserter(text);
  for (std::size_t i = 0; const Buffer& buffer : program.buffers) {
    fmt::format_to(out, "{} b{}: {} aligned {}\n", roles.at(static_cast<std::size_t>(buffer.role)), i++,
                   to_string(buffer.type), buffer.alignment);
  }
  for (const Size& size : program.assumed_zero) fmt::format_to(out, "assume {} == 0\n", to_string(size));
  for (const Kernel& kernel : program.kernels) {
    fmt::format_to(out, "\nkernel of {} blocks, {} threads\n", to_string(kernel.blocks), kernel.threads);
    if (kernel.cluster > 1) fmt::format_to(out, "  in clusters of {}\n", kernel.cluster);
    if (!kernel.schedule.empty()) fmt::format_to(out, "  schedule {}\n", kernel.schedule);
    for (const TensorMap& map : kernel.maps) {
      fmt::format_to(out, "  map of parameter {}: {} x {}, stride {}, in boxes of {}\n", map.parameter,
                     to_string(map.outer), to_string(map.inner), to_string(map.stride), map.box);
    }
    for (std::size_t i = 0; const Size& argument : kernel.arguments) {
      fmt::format_to(out, "  argument a{} = {}\n", i++, to_string(argument));
    }
    for (std::size_t i = 0; const SharedArray& array : kernel.shared) {
      fmt::format_to(out, "  shared s{}: {}[{}]\n", i++, to_string(array.dtype), array.count);
    }
    Printer(kernel, text).print(kernel.body);
  }
  return text;
}

}  // namespace fusible::kernel
