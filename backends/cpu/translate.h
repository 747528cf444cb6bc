#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "kernel/ir.h"

namespace fusible::cpu {

/// Runs the blocks from `first` up to `end`. `words` are those of `kernel::Launch`.
using Entry = void (*)(const std::uint64_t* words, std::int64_t first, std::int64_t end);

/// LLVM IR as text, with an `Entry` for each kernel. A block has one thread, and its lanes are a vector.
std::string translate(const kernel::Program& program, std::string_view name);

}  // namespace fusible::cpu
