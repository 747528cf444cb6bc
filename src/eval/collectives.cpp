#include <fmt/format.h>

#include "eval/operation.h"
#include "fusible/diagnostic.h"
#include "support/text.h"

namespace fusible {
namespace {

/// Floats round once, so the order of the ranks hardly counts.
Tensor sum_over_ranks(std::span<const Tensor> parts) {
  Tensor total(parts.front().dtype(), parts.front().shape());
  for (std::int64_t i = 0; i < total.count(); ++i) {
    double real = 0;
    std::uint64_t integer = 0;
    for (const Tensor& part : parts) {
      if (is_float(part.dtype())) real += part.at(i);
      if (!is_float(part.dtype())) integer += static_cast<std::uint64_t>(part.integer_at(i));
    }
    if (is_float(total.dtype())) {
      total.set(i, real);
    } else {
      total.set_integer(i, static_cast<std::int64_t>(integer));
    }
  }
  return total;
}

}  // namespace

std::vector<Tensor> run_collective(const Operation& operation) {
  const std::size_t ranks = operation.operands.size();
  // An all-reduce need not state its world size, but one rank is then most likely too few.
  const Datum& stated = operation.node.attributes["world_size"];
  if (stated.is_none() ? ranks == 1 : operation.integer("world_size") != std::ssize(operation.operands)) {
    throw Error(fmt::format("it needs {} ranks, but there {}", stated.is_none() ? "several" : to_string(stated),
                            ranks == 1 ? "is only one" : fmt::format("are {}", ranks)));
  }
  if (operation.node.primitive == Primitive::all_gather) {
    return std::vector(ranks, concatenated(operation.operands, operation.axis()));
  }
  const Tensor total = sum_over_ranks(operation.operands);
  std::vector<Tensor> results(ranks, total);
  if (operation.node.primitive == Primitive::all_reduce) return results;

  const auto [share, rest] = std::div(total.shape()[operation.axis()], std::ssize(results));
  if (rest != 0)
    throw Error(fmt::format("{} does not divide into {}", total.shape()[operation.axis()], counted(ranks, "part")));
  for (std::int64_t rank = 0; rank < std::ssize(results); ++rank) {
    results[rank] = sliced(total, operation.axis(), rank * share, (rank + 1) * share);
  }
  return results;
}

}  // namespace fusible
