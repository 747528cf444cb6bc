#include "backends/gpu/mainloop.h"

#include <algorithm>
#include <bit>
#include <numbers>

#include <fmt/format.h>

#include "backends/gpu/core_source.h"
#include "backends/gpu/expressions.h"
#include "kernel/math/conversions.h"
#include "kernel/plan/mask_states.h"

namespace fusible::gpu {

using kernel::Code;

MainloopCall::MainloopCall(kernel::CoreCode& code, const kernel::Tile& tile, Code block, DType a, DType b)
    : code_(&code), tile_(tile) {
  const kernel::CoreUse& use = code.use();
  const kernel::Problem& problem = code.problem();
  call_.sizes = {block.var};
  for (const Size& size : {code.batches(), code.extent(use.rows), code.extent(use.columns), code.depth(0),
                           use.softmax ? code.extent(use.softmax->keys) : Size(0)})
    call_.sizes.push_back(code.emitter().size(size).var);
  call_.settings = {
      fmt::format("using Element = {}", type_name(a)), fmt::format("using Handed = {}", type_name(tile.handed)),
      fmt::format("static constexpr Format format = {}, other_format = {}", format_name(a), format_name(b))};
  set("threads", tile.threads);
  set("tile_m", tile.rows);
  set("tile_n", tile.columns);
  set("tile_k", tile.depth);
  set("stages", tile.stages);
  set("cluster", tile.cluster);
  set("products", problem.products);
  set("parts", problem.parts);
  set("has_groups", problem.has_groups);
  for (char name = 'a'; const kernel::OperandProfile& operand : problem.operands)
    set(fmt::format("{}_along_rows", name++), operand.along_rows);
  add_integer("first", use.span.first);
  add_integer("end", use.span.end);
  add_integer("part", use.part);
}

void MainloopCall::set(std::string_view name, int value) {
  call_.settings.push_back(fmt::format("static constexpr int {} = {}", name, value));
}

void MainloopCall::set(std::string_view name, bool value) {
  call_.settings.push_back(fmt::format("static constexpr bool {} = {}", name, value));
}

void MainloopCall::add_function(const std::string& name, const std::vector<DType>& parameters,
                                std::optional<std::size_t> array, const std::function<Code(Parameters)>& body) {
  code_->emitter().function(name, parameters, array, body);
  call_.functions.push_back(name);
}

void MainloopCall::add_integer(const std::string& name, kernel::ExprId id) {
  add_function(name, {DType::i32, DType::i32}, {}, [&](Parameters at) { return code_->integer(id, at[0], at[1]); });
}

void MainloopCall::add_map(const kernel::TensorMap& map) {
  std::vector<kernel::TensorMap>& maps = code_->emitter().launch().maps;
  call_.maps.push_back(maps.size());
  maps.push_back(map);
}

void MainloopCall::add_softmax(int head, int value_head) {
  const kernel::SoftmaxUse& softmax = code_->use().softmax.value();
  const bool has_squares = code_->problem().mask == kernel::MaskUse::by_square;
  set("head", head);
  set("value_head", value_head);
  set("mask_granule", has_squares ? softmax.granule : 0);
  call_.settings.push_back(fmt::format("static constexpr f32 scale = {}", softmax.scale * std::numbers::log2e));
  const auto add_logit = [&](const std::string& name, kernel::ExprId logit) {
    add_function(name, {DType::f32, DType::i32, DType::i32, DType::i32}, {},
                 [&](Parameters at) { return code_->logits(logit, at[0], at[1], at[2], at[3], false); });
  };
  add_logit("logit", softmax.logit);
  if (!has_squares) return;
  add_logit("unmasked_logit", softmax.unmasked);
  add_function("mask_state", {DType::i32, DType::i32, DType::i32}, {},
               [&](Parameters at) { return code_->mask_states(1, at[0], at[1], at[2], false); });
}

void MainloopCall::add_epilogue(int width, int threads, int steps, bool halves) {
  constexpr int lanes = 8;
  const kernel::Split columns{.threads = width / lanes, .lanes = lanes};
  const int most_rows = std::min(tile_.rows, 64);
  kernel::Split rows{
      .threads =
          std::min(static_cast<int>(std::bit_floor(static_cast<unsigned>(threads / columns.threads))), most_rows)};
  rows.steps = std::min(steps, most_rows / rows.threads);
  set("epilogue_m", rows.tile());
  set("epilogue_n", width);

  kernel::Emitter& emitter = code_->emitter();
  const int pitch = width * code_->problem().products + result_padding;
  const std::size_t array = emitter.shared_array(tile_.handed, 0);
  const auto read = [&](Code offset, int count) {
    const kernel::Address address{
        .is_shared = true, .array = array, .offset = offset.var, .alignment = count > 1 ? 16 : 4};
    return widen(emitter.read({tile_.handed, count}, address), tile_.handed);
  };
  const auto results = [&](int which, Code row, Code column) {
    if (code_->use().softmax && which > 0) return read(row * pitch + (width + which - 1), 1);
    const Code offset = row * pitch + column + which * width;
    return halves ? read(offset, lanes) + read(offset + tile_.rows * pitch, lanes) : read(offset, lanes);
  };
  add_function("epilogue", {DType::i32, DType::i32, DType::i32, DType::u32}, array, [&](Parameters at) {
    code_->epilogue(rows, columns, {at[0], at[1], at[2]}, true, at[3], threads, results);
    return Code{};
  });
}

void MainloopCall::emit(std::string name) && {
  call_.name = std::move(name);
  code_->emitter().call(std::move(call_));
}

}  // namespace fusible::gpu
