#include "runtime/variants.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "kernel/ir/types.h"
#include "runtime/folder.h"
#include "runtime/tune.h"
#include "runtime/workload.h"

namespace fusible::runtime {
namespace {

bool assumes_alignment(const kernel::Program& program) {
  return std::ranges::any_of(program.buffers, [](const kernel::Buffer& buffer) {
    return buffer.role != kernel::Buffer::Role::scratch && buffer.alignment > kernel::element_bytes(buffer.type.dtype);
  });
}

}  // namespace

bool Variants::Variant::admits(const SizeValues& sizes) const {
  return std::ranges::all_of(binary.compiled().program.assumed_zero,
                             [&](const Size& size) { return size.evaluate(sizes) == 0; });
}

Variants::Variants(const Graph& region, const KernelOptions& options) : recipe_(make_recipe(region, options)) {
  const kernel::Backend& backend = *recipe_.backend;
  if (!options.kernels_from.empty()) {
    for (Compiled& stored : read_variants(recipe_)) {
      if (!assumes_alignment(stored.program)) variants_.emplace_back(Layout(), true, backend, stored);
      variants_.emplace_back(Layout(), false, backend, std::move(stored));
    }
  } else if (!options.expected_sizes.empty()) {
    find({}, usual_sizes(region, options.expected_sizes), false);
  } else if (usual_sizes(region, {}).empty() ||
             !kernel::generate(region, backend.machine(), {recipe_.numerics()}).wants_sizes) {
    variants_.emplace_back(Layout(), false, backend, compile(recipe_));
  }
  recipe_.options.progress = nullptr;  // it need not live as long as the kernel
}

const Binary& Variants::find(const Layout& layout, const SizeValues& sizes, bool is_misaligned) {
  const std::scoped_lock lock(mutex_);
  for (const Variant& variant : variants_) {
    if (variant.layout == layout && variant.is_misaligned == is_misaligned && variant.admits(sizes))
      return variant.binary;
  }
  // A generated variant would run in place of the user's edits, unnoticed.
  if (!recipe_.options.kernels_from.empty()) {
    throw Error(fmt::format("{}: {} cannot run: the {} than it assumes", recipe_.options.kernels_from.string(),
                            recipe_.name,
                            layout.empty() ? "sizes or addresses are less aligned" : "inputs have other strides"));
  }
  const Recipe recipe = layout.empty() ? recipe_ : make_recipe(with_layout(recipe_.region, layout), recipe_.options);
  const Variant& made =
      variants_.emplace_back(layout, is_misaligned, *recipe.backend, compile_variant(recipe, sizes, is_misaligned));
  if (made.admits(sizes)) return made.binary;
  variants_.pop_back();
  throw Error(fmt::format("{} cannot run: a size of its matmul is 2^30 or more", recipe_.name));
}

std::vector<Compiled> covering_variants(const Recipe& recipe) {
  const std::array<kernel::GenerateOptions, 3> narrowest_first{{
      {.numerics = recipe.numerics(), .sizes = usual_sizes(recipe.region, recipe.options.expected_sizes)},
      {.numerics = recipe.numerics()},
      {.numerics = recipe.numerics(), .assumes_nothing = true},
  }};
  std::vector<Compiled> variants;
  const auto add = [&](Compiled compiled) {
    const auto is_same = [&](const Compiled& other) {
      return other.program.assumed_zero == compiled.program.assumed_zero &&
             assumes_alignment(other.program) == assumes_alignment(compiled.program);
    };
    if (std::ranges::none_of(variants, is_same)) variants.push_back(std::move(compiled));
  };
  for (kernel::GenerateOptions options : narrowest_first) {
    Compiled compiled = compile_unspilled(recipe, tuned(recipe, options));
    const bool serves_all_sizes = compiled.program.assumed_zero.empty();
    // A misaligned launch gets the scratch memory of the aligned one, so each variant has a twin of its own.
    options.is_misaligned = assumes_alignment(compiled.program);
    add(std::move(compiled));
    if (options.is_misaligned) add(compile_unspilled(recipe, tuned(recipe, options)));
    if (serves_all_sizes) break;
  }
  return variants;
}

}  // namespace fusible::runtime
