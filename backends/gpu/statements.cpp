#include "backends/gpu/statements.h"

#include <algorithm>
#include <ranges>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "backends/gpu/core_source.h"
#include "backends/gpu/expressions.h"
#include "support/text.h"

namespace fusible::gpu {
namespace {

using kernel::Address;
using kernel::Assign;
using kernel::Body;
using kernel::Op;
using kernel::Var;
using kernel::Variable;

constexpr std::size_t longest_inlined_expression = 56;

bool is_paired_conversion(const kernel::Kernel& kernel, const Assign& assign) {
  if (assign.op != Op::convert) return false;
  const kernel::Type& from = kernel.type(assign.operands[0]);
  return from.lanes > 1 && (converts_in_pairs(from.dtype) || converts_in_pairs(kernel.type(assign.result).dtype));
}

/// Finds the values that read best written out in the one expression that uses them.
class Uses {
 public:
  explicit Uses(const kernel::Kernel& kernel) : kernel_(kernel), uses_(kernel.variables.size()) { count(kernel.body); }

  [[nodiscard]] bool is_used(Var var) const { return uses_[var.index].count > 0; }
  [[nodiscard]] bool is_updated(Var var) const { return uses_[var.index].updated; }
  [[nodiscard]] bool can_inline(const Assign& assign, const Body& body) const {
    const Use& use = uses_[assign.result.index];
    return use.count == 1 && use.lane_by_lane_in == &body && !use.updated && assign.op != Op::shuffle_xor &&
           std::ranges::none_of(assign.operands, [&](Var operand) { return is_updated(operand); });
  }

 private:
  struct Use {
    int count = 0;
    const Body* lane_by_lane_in = nullptr;
    bool updated = false;
  };

  void note(Var var, const Body* lane_by_lane_in = nullptr) {
    if (!var) return;
    ++uses_[var.index].count;
    uses_[var.index].lane_by_lane_in = lane_by_lane_in;
  }

  [[nodiscard]] bool is_narrow(Var var) const { return bit_width(kernel_.type(var).dtype) < 32; }

  void note(const Address& address) {
    note(address.offset);
    note(address.guard);
  }

  void note(const Assign& assign, const Body& body) {
    for (const Var operand : assign.operands) {
      const bool alike = kernel_.type(operand).lanes == kernel_.type(assign.result).lanes;
      const bool is_lane_by_lane = alike && !is_paired_conversion(kernel_, assign) &&
                                   assign.op != Op::multiply_fragments &&
                                   !(assign.op == Op::copy && is_narrow(operand));
      note(operand, is_lane_by_lane ? &body : nullptr);
    }
  }

  void count(const Body& body) {
    for (const auto& [held] : body) {
      if (const auto* assign = std::get_if<Assign>(&held)) {
        note(*assign, body);
      } else if (const auto* pick = std::get_if<kernel::Pick>(&held)) {
        for (const Var source : pick->sources) note(source);
      } else if (const auto* update = std::get_if<kernel::Update>(&held)) {
        note(update->value);
        uses_[update->variable.index].updated = true;
      } else if (const auto* read = std::get_if<kernel::Read>(&held)) {
        note(read->address);
      } else if (const auto* write = std::get_if<kernel::Write>(&held)) {
        note(write->value);
        note(write->address);
      } else if (const auto* copy = std::get_if<kernel::Copy>(&held)) {
        note(copy->from);
      } else if (const auto* function = std::get_if<kernel::Function>(&held)) {
        note(function->result);
        count(function->body);
      } else if (const auto* mainloop = std::get_if<kernel::Mainloop>(&held)) {
        for (const Var size : mainloop->sizes) note(size);
      } else if (const auto* await = std::get_if<kernel::Await>(&held)) {
        for (const Address& address : await->upcoming) note(address);
      } else if (const auto* check = std::get_if<kernel::CheckIndex>(&held)) {
        note(check->is_in_range);
      } else if (const auto* loop = std::get_if<kernel::Loop>(&held)) {
        note(loop->count);
        count(loop->body);
      } else if (const auto* branch = std::get_if<kernel::If>(&held)) {
        note(branch->condition);
        count(branch->body);
      }
    }
  }

  const kernel::Kernel& kernel_;
  std::vector<Use> uses_;
};

class Writer {
 public:
  Writer(const kernel::Program& program, const kernel::Kernel& kernel)
      : program_(program), kernel_(kernel), uses_(kernel), inlined_(kernel.variables.size()) {}

  std::string write(std::string_view entry) && {
    entry_ = entry;
    write_signature(entry);
    write_declarations();
    if (is_clustered()) line("await_cluster();");
    write_body(kernel_.body);
    return settings_ + text_ + "}\n";
  }

 private:
  void line(std::string_view text) { text_ += fmt::format("{:{}}{}\n", "", 2 * depth_, text); }

  [[nodiscard]] bool is_clustered() const { return kernel_.cluster > 1 && !kernel_.has_mainloop; }
  [[nodiscard]] int lanes(Var var) const { return kernel_.type(var).lanes; }
  [[nodiscard]] std::string_view type(Var var) const { return type_name(kernel_.type(var).dtype); }

  [[nodiscard]] int element_bytes(Var var) const { return std::max(bit_width(kernel_.type(var).dtype) / 8, 1); }

  [[nodiscard]] bool is_packed(Var var) const {
    return lanes(var) > 1 && element_bytes(var) < 4 && kernel_.type(var).dtype != DType::boolean;
  }

  [[nodiscard]] std::string block_index() const { return is_clustered() ? "cluster_index()" : "block_index()"; }

  [[nodiscard]] std::string name(Var var) const {
    const Variable& variable = kernel_[var];
    // clang-format off
    switch (variable.kind) {
      case Variable::Kind::literal: return literal_text(variable);
      case Variable::Kind::argument: return fmt::format("size{}", variable.bits);
      case Variable::Kind::thread: return is_clustered() ? fmt::format("cluster_thread<{}>()", kernel_.threads) : "thread_index()";
      case Variable::Kind::block: return block_index();
      default: return fmt::format("v{}", var.index);
    }
    // clang-format on
  }

  [[nodiscard]] Expression lane(Var var, std::string_view index = "i") const {
    if (!inlined_[var.index].text.empty()) return inlined_[var.index];
    if (is_packed(var)) return {fmt::format("lane({}, {})", name(var), index)};
    return {lanes(var) == 1 ? name(var) : fmt::format("{}[{}]", name(var), index)};
  }

  void write_signature(std::string_view entry) {
    std::vector<std::pair<std::string, std::string>> parameters;  // with their comments
    for (const kernel::Parameter& parameter : kernel_.parameters) {
      parameters.emplace_back(fmt::format("{}{}* RESTRICT {}", parameter.is_written ? "" : "const ",
                                          type_name(parameter.dtype), parameter_name(parameters.size())),
                              to_string(program_.buffers[parameter.buffer].type));
    }
    for (std::size_t index = 0; index < kernel_.arguments.size(); ++index) {
      parameters.emplace_back(fmt::format("i64 size{}", index), to_string(kernel_.arguments[index]));
    }
    for (std::size_t index = 0; index < kernel_.maps.size(); ++index) {
      parameters.emplace_back(fmt::format("TENSOR_MAP map{}", index), parameter_name(kernel_.maps[index].parameter));
    }
    // Quoting keeps a symbol's name, which is the user's, inside its comment.
    text_ = fmt::format("// Blocks: {}\nKERNEL({}, {}) {}{}(\n", quote(to_string(kernel_.blocks)), kernel_.threads,
                        kernel_.resident_blocks,
                        kernel_.cluster > 1 ? fmt::format("CLUSTER({}) ", kernel_.cluster) : "", entry);
    for (const auto& parameter : parameters) {
      text_ += fmt::format("    {}{}  // {}\n", parameter.first, &parameter == &parameters.back() ? "" : ",",
                           quote(parameter.second));
    }
    text_ += ") {\n";
  }

  void write_declarations() {
    for (std::size_t index = 0; !kernel_.has_mainloop && index < kernel_.shared.size(); ++index) {
      const kernel::SharedArray& array = kernel_.shared[index];
      line(fmt::format("alignas(16) SHARED {} shared{}[{}];", type_name(array.dtype), index, array.count));
      if (is_clustered()) line(fmt::format("SHARED u64 signal{0}; u32 phase{0} = 0; open_signal(signal{0});", index));
    }
    for (Var var{0}; var.index < kernel_.variables.size(); ++var.index) {
      if (kernel_[var].kind == Variable::Kind::lane && uses_.is_used(var)) define(var, lanes(var) == 1 ? "0" : "i");
    }
  }

  /// A buffer that is accessed in two types is two parameters.
  [[nodiscard]] std::string parameter_name(std::size_t index) const {
    const std::size_t buffer = kernel_.parameters[index].buffer;
    const bool repeats = std::ranges::count(kernel_.parameters, buffer, &kernel::Parameter::buffer) > 1;
    return buffer_name(program_, buffer) + (repeats ? fmt::format("_{}", index) : "");
  }

  [[nodiscard]] std::string declaration(Var var) const {
    if (is_packed(var)) return fmt::format("Packed<{}, {}> {}{{}}", type(var), lanes(var), name(var));
    return fmt::format("{} {}[{}]", type(var), name(var), lanes(var));
  }

  /// `value` may use the lane's index `i`.
  void define(Var var, std::string_view value) {
    if (lanes(var) == 1) {
      line(fmt::format("{}{} {} = {};", uses_.is_updated(var) ? "" : "const ", type(var), name(var), value));
    } else if (is_packed(var)) {
      line(fmt::format("{}; LANES({}) put({}, i, {});", declaration(var), lanes(var), name(var), value));
    } else {
      line(fmt::format("{}; LANES({}) {}[i] = {};", declaration(var), lanes(var), name(var), value));
    }
  }

  void for_lanes(int count, std::string_view statement) {
    line(count == 1 ? std::string(statement) : fmt::format("LANES({}) {}", count, statement));
  }

  void write_body(const Body& body) {
    const Body* outer = std::exchange(body_, &body);
    for (const kernel::Statement& statement : body) {
      std::visit([this](const auto& held) { write_statement(held); }, statement.held);
    }
    body_ = outer;
  }

  void write_nested(std::string_view head, const Body& body) {
    line(fmt::format("{} {{", head));
    ++depth_;
    write_body(body);
    --depth_;
    line("}");
  }

  void write_statement(const Assign& assign) {
    const DType from = kernel_.type(assign.operands[0]).dtype;
    const DType to = kernel_.type(assign.result).dtype;
    if (assign.op == Op::copy && is_packed(assign.operands[0])) {
      return line(fmt::format("auto {} = {};", name(assign.result), name(assign.operands[0])));
    }
    if (assign.op == Op::multiply_fragments) {
      return line(fmt::format("{}; multiply_held<{}>({}, {}, {}, {});", declaration(assign.result), format_name(from),
                              name(assign.result), name(assign.operands[0]), name(assign.operands[1]),
                              name(assign.operands[2])));
    }
    if (is_paired_conversion(kernel_, assign)) {
      const std::string helper = to == DType::f32 ? fmt::format("widen<unpack_{}>", type_name(from))
                                                  : fmt::format("narrow<pack_{}>", type_name(to));
      line(fmt::format("{}; {}({}, {});", declaration(assign.result), helper, name(assign.result),
                       name(assign.operands[0])));
      return;
    }
    std::vector<Expression> operands;
    for (const Var operand : assign.operands) operands.push_back(lane(operand));
    Expression value = apply(assign.op, from, to, operands);
    if (value.text.size() <= longest_inlined_expression && uses_.can_inline(assign, *body_)) {
      inlined_[assign.result.index] = std::move(value);
    } else {
      define(assign.result, value.text);
    }
  }

  void write_statement(const kernel::Pick& pick) {
    const int width = lanes(pick.sources[0]);
    std::vector<std::string> picked;
    for (const int index : pick.lanes) {
      picked.push_back(lane(pick.sources[static_cast<std::size_t>(index / width)], std::to_string(index % width)).text);
    }
    if (is_packed(pick.result)) {
      write_packed(pick, picked);
    } else if (picked.size() > 1) {
      line(fmt::format("const {} = {{{}}};", declaration(pick.result), fmt::join(picked, ", ")));
    } else if (std::ranges::any_of(pick.sources, [&](Var source) { return uses_.is_updated(source); })) {
      define(pick.result, picked[0]);
    } else {
      inlined_[pick.result.index] = {picked[0]};
    }
  }

  /// Moves whole words where it can, since compilers do not see that the lanes of one stay together.
  void write_packed(const kernel::Pick& pick, const std::vector<std::string>& picked) {
    const int width = lanes(pick.sources[0]);
    const int per_word = 4 / element_bytes(pick.result);
    std::string text = declaration(pick.result) + ";";
    for (int at = 0; at < lanes(pick.result);) {
      const std::span rest = std::span(pick.lanes).subspan(static_cast<std::size_t>(at));
      const bool is_word =
          width >= per_word && at % per_word == 0 && rest[0] % per_word == 0 &&
          std::ranges::equal(rest | std::views::take(per_word), std::views::iota(rest[0], rest[0] + per_word));
      text += is_word ? fmt::format(" {}.words[{}] = {}.words[{}];", name(pick.result), at / per_word,
                                    name(pick.sources[static_cast<std::size_t>(rest[0] / width)]),
                                    rest[0] % width / per_word)
                      : fmt::format(" put({}, {}, {});", name(pick.result), at, picked[static_cast<std::size_t>(at)]);
      at += is_word ? per_word : 1;
    }
    line(text);
  }

  void write_statement(const kernel::Update& update) {
    if (is_packed(update.variable)) {
      line(fmt::format("{} = {};", name(update.variable), name(update.value)));
      return;
    }
    for_lanes(lanes(update.variable), fmt::format("{} = {};", lane(update.variable).text, lane(update.value).text));
  }

  [[nodiscard]] std::string array_name(const Address& address) const {
    return address.is_shared ? fmt::format("shared{}", address.array) : parameter_name(address.array);
  }

  /// The element that lane `i` of the value accesses.
  [[nodiscard]] std::string element(const Address& address, Var value) const {
    const bool consecutive = lanes(address.offset) < lanes(value);
    return fmt::format("{}[{}{}]", array_name(address), lane(address.offset).text, consecutive ? " + i" : "");
  }

  [[nodiscard]] bool is_whole_vector(const Address& address, Var value) const {
    return lanes(value) > 1 && lanes(address.offset) == 1 && (!address.guard || lanes(address.guard) == 1);
  }

  [[nodiscard]] std::string guard_text(const Address& address) const {
    return address.guard ? lane(address.guard).text : "true";
  }

  /// What follows the name in a call to `load` or `store`.
  [[nodiscard]] std::string vector_access(const Address& address, Var value) const {
    const int piece =
        std::clamp(address.alignment, element_bytes(value), std::min(element_bytes(value) * lanes(value), 16));
    return fmt::format("<{}>({}, {} + {}{})", piece, name(value), array_name(address), lane(address.offset).text,
                       address.guard ? ", " + lane(address.guard).text : "");
  }

  void write_statement(const kernel::Read& read) {
    const auto& [result, address, prefetches] = read;
    if (is_whole_vector(address, result)) {
      line(fmt::format("{}; load{};", declaration(result), vector_access(address, result)));
    } else if (address.guard) {
      define(result, fmt::format("{} ? {} : {}()", lane(address.guard).text, element(address, result), type(result)));
    } else {
      define(result, element(address, result));
    }
  }

  void write_statement(const kernel::Write& write) {
    const auto& [value, address] = write;
    const std::string guard = address.guard ? fmt::format("if ({}) ", lane(address.guard).text) : "";
    if (address.is_shared && is_clustered()) {
      for_lanes(lanes(value), fmt::format("{}cluster_write<{}>({}, {}, signal{});", guard, kernel_.cluster,
                                          element(address, value), lane(value).text, address.array));
    } else if (is_whole_vector(address, value)) {
      line(fmt::format("store{};", vector_access(address, value)));
    } else {
      for_lanes(lanes(value), fmt::format("{}{} = {};", guard, element(address, value), lane(value).text));
    }
  }

  void write_statement(const kernel::Copy& copy) {
    line(fmt::format("copy_async({} + {}, {} + {}, {});", array_name(copy.to), lane(copy.to.offset).text,
                     array_name(copy.from), lane(copy.from.offset).text, guard_text(copy.from)));
  }

  void write_statement(const kernel::Function& function) {
    std::vector<std::string> parameters;
    for (const Var var : function.parameters) parameters.push_back(fmt::format("{} {}", type(var), name(var)));
    if (function.array) {
      parameters.push_back(
          fmt::format("{}* shared{}", type_name(kernel_.shared[*function.array].dtype), *function.array));
    }
    line(fmt::format("const auto own_{} = [&]({}) INLINE {{", function.name, fmt::join(parameters, ", ")));
    ++depth_;
    write_body(function.body);
    if (function.result) line(fmt::format("return {};", lane(function.result).text));
    --depth_;
    line("};");
  }

  void write_statement(const kernel::Mainloop& mainloop) {
    const std::string settings = fmt::format("{}_core{}", entry_, mainloop_count_++);
    settings_ += fmt::format("struct {} {{\n  {};\n}};\n\n", settings, fmt::join(mainloop.settings, ";\n  "));
    std::string members;
    for (const std::string& function : mainloop.functions) members += fmt::format(" decltype(own_{0}) {0};", function);
    line(fmt::format("const struct Functions {{{} }} functions{{own_{}}};", members,
                     fmt::join(mainloop.functions, ", own_")));
    std::vector<std::string> sizes;
    for (const Var size : mainloop.sizes) sizes.push_back(lane(size).text);
    const std::string maps =
        mainloop.maps.empty() ? "" : fmt::format("{{&map{}}}, ", fmt::join(mainloop.maps, ", &map"));
    line(fmt::format("{}<{}>(Sizes{{{}}}, {}functions);", mainloop.name, settings, fmt::join(sizes, ", "), maps));
  }

  void write_statement(const kernel::Barrier& barrier) {
    if (!is_clustered() || barrier.filled.empty()) return line(is_clustered() ? "cluster_barrier();" : "barrier();");
    for (const std::size_t array : barrier.filled) {
      line(fmt::format("await_filled(signal{0}, phase{0}, sizeof shared{0});", array));
    }
  }

  void write_statement(const kernel::Await& await) {
    if (!await.upcoming.empty()) {
      // A prefetch takes a dozen cycles even if its guard is false, so most blocks must jump over them.
      line(fmt::format("if (__builtin_expect({} < {}u, 0)) {{", block_index(), kernel_.prefetching_blocks));
      for (const Address& address : await.upcoming) {
        line(fmt::format("  prefetch({} + {}, {});", array_name(address), lane(address.offset).text,
                         guard_text(address)));
      }
      line("}");
    }
    line("await_inputs();");
  }

  void write_statement(const kernel::CheckIndex& check) {
    for_lanes(lanes(check.is_in_range),
              fmt::format("if (!{}) fail({});", lane(check.is_in_range).text, quote(kernel::index_fault)));
  }

  void write_statement(const kernel::Loop& loop) {
    write_nested(fmt::format("for ({0} {1} = 0; {1} < {2}; ++{1})", type(loop.counter), name(loop.counter),
                             lane(loop.count).text),
                 loop.body);
  }

  void write_statement(const kernel::If& branch) {
    write_nested(fmt::format("if ({})", lane(branch.condition).text), branch.body);
  }

  const kernel::Program& program_;
  const kernel::Kernel& kernel_;
  Uses uses_;
  std::vector<Expression> inlined_;  // by variable; empty for one that has a name
  const Body* body_ = nullptr;
  int depth_ = 1;
  int mainloop_count_ = 0;
  std::string entry_;
  std::string settings_;  // of its main loops
  std::string text_;
};

}  // namespace

std::string buffer_name(const kernel::Program& program, std::size_t buffer) {
  using Role = kernel::Buffer::Role;
  const Role role = program.buffers[buffer].role;
  const auto first = std::ranges::find(program.buffers, role, &kernel::Buffer::role) - program.buffers.begin();
  const std::size_t number = buffer - static_cast<std::size_t>(first);
  if (role == Role::scratch) return fmt::format("scratch{}", number);
  return fmt::format("{}{}", role == Role::input ? "in" : "out", number);
}

std::string emit_kernel(const kernel::Program& program, const kernel::Kernel& kernel, std::string_view entry) {
  return Writer(program, kernel).write(entry);
}

}  // namespace fusible::gpu
