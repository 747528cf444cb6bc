// Floats are computed as doubles and rounded once, when they are stored. Integers stay integers.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <type_traits>
#include <utility>

#include <fmt/format.h>

#include "eval/evaluate.h"
#include "eval/operation.h"
#include "fusible/diagnostic.h"
#include "graph/primitives.h"
#include "graph/scalar.h"
#include "support/interrupt.h"

namespace fusible {
namespace {

template <class Number>
constexpr bool is_real = std::is_floating_point_v<Number>;

template <class Number>
std::vector<Number> read(const Tensor& tensor) {
  if constexpr (is_real<Number>) {
    return tensor.elements();
  } else {
    std::vector<Number> numbers(tensor.count());
    for (std::int64_t i = 0; i < tensor.count(); ++i) numbers[i] = tensor.integer_at(i);
    return numbers;
  }
}

void write(Tensor& tensor, std::int64_t index, double value) { tensor.set(index, value); }
void write(Tensor& tensor, std::int64_t index, std::int64_t value) { tensor.set_integer(index, value); }

template <class Number>
void write_all(Tensor& tensor, const std::vector<Number>& numbers) {
  for (std::int64_t i = 0; i < tensor.count(); ++i) write(tensor, i, numbers[i]);
}

double apply(Primitive primitive, const double* operands, DType /*dtype*/) {
  return info(primitive).on_floats(operands);
}
std::int64_t apply(Primitive primitive, const std::int64_t* operands, DType dtype) {
  return apply_to_integers(primitive, operands, dtype);
}

double log_add_exp(double a, double b) {
  if (a == b && std::isinf(a)) return a;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

/// Integers join in 64 bits, whatever their type.
template <class Number>
Number join(Primitive primitive, Number a, Number b, DType dtype) {
  if constexpr (is_real<Number>) {
    if (primitive == Primitive::logcumsumexp) return log_add_exp(a, b);
  }
  return apply(primitive, std::array{a, b}.data(), dtype == DType::u64 ? dtype : DType::i64);
}

/// The larger of each pair of extents, unless that is 1. `broadcast_strides` finds those that do not fit.
Extents common_extents(Extents a, Extents b) {
  if (a.size() < b.size()) std::swap(a, b);
  std::transform(b.rbegin(), b.rend(), a.rbegin(), a.rbegin(),
                 [](std::int64_t x, std::int64_t y) { return y == 1 ? x : y; });
  return a;
}

Extents broadcast_offsets(const Extents& from, const Extents& to) {
  return strided_offsets(to, broadcast_strides(from, to));
}

template <class Number>
Tensor pointwise(const Operation& operation) {
  Extents extents;
  for (const Tensor& operand : operation.operands) extents = common_extents(extents, operand.shape());
  std::vector<std::vector<Number>> numbers;
  std::vector<Extents> offsets;
  for (const Tensor& operand : operation.operands) {
    numbers.push_back(read<Number>(operand));
    offsets.push_back(broadcast_offsets(operand.shape(), extents));
  }
  Tensor result(operation.held, extents);
  std::vector<Number> row(numbers.size());
  for (std::int64_t i = 0; i < result.count(); ++i) {
    for (std::size_t k = 0; k < row.size(); ++k) row[k] = numbers[k][offsets[k][i]];
    write(result, i, apply(operation.node.primitive, row.data(), operation.operands.back().dtype()));
  }
  return result;
}

Tensor cast(const Operation& operation) {
  const Tensor& x = operation.operands[0];
  const DType to = operation.node.attributes["to"].dtype();
  const bool saturate = operation.node.attributes["saturate"] == true;
  Tensor result(operation.held, x.shape());
  for (std::int64_t i = 0; i < x.count(); ++i) {
    if (is_float(x.dtype()) || is_float(to)) {
      result.set(i, round_to(x.at(i), to, saturate));
    } else {
      result.set_integer(i, x.integer_at(i));
    }
  }
  return result;
}

Tensor bitcast(const Operation& operation) {
  const Tensor source = converted(operation.operands[0], operation.graph.type(operation.node.inputs[0]).dtype);
  Tensor result(operation.node.attributes["to"].dtype(), source.shape());
  std::ranges::copy(source.bytes(), result.bytes().begin());
  return converted(result, operation.held);
}

/// What a reduction over no elements gives.
template <class Number>
Number identity(Primitive joiner, DType dtype) {
  if (joiner == Primitive::add) return 0;
  if (joiner == Primitive::mul) return 1;
  const double bound = std::numeric_limits<double>::infinity() * (joiner == Primitive::max ? -1 : 1);
  if constexpr (is_real<Number>) {
    return bound;
  } else {
    return dtype == DType::boolean ? Number{bound > 0} : truncate_to(bound, dtype);
  }
}

template <class Number>
Tensor reduction(const Operation& operation) {
  const Tensor& x = operation.operands[0];
  const Primitive primitive = operation.node.primitive;
  const Primitive joiner = joining_primitive(primitive);

  Extents kept = x.shape();
  Extents dropped = x.shape();
  std::int64_t length = 1;
  for (const std::int64_t axis : operation.extents("axis")) {
    length *= std::exchange(kept[axis_index(axis, kept.size())], 1);
    dropped.erase(dropped.end() + axis);
  }
  Tensor result(operation.held, operation.node.attributes["keep"].boolean() ? kept : dropped);
  std::vector<Number> totals(result.count(), identity<Number>(joiner, x.dtype()));
  const std::vector<Number> numbers = read<Number>(x);
  const Extents targets = broadcast_offsets(kept, x.shape());
  // A long sum in f64 would err by more than the kernels that it judges.
  std::vector<long double> sums(totals.begin(), totals.end());
  const bool is_wide = is_real<Number> && joiner == Primitive::add;
  const bool widens = primitive == Primitive::mean && !is_real<Number> && x.dtype() != DType::u64;
  const DType dtype = widens ? DType::i64 : x.dtype();
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    Number& total = totals[targets[i]];
    total = is_wide ? static_cast<Number>(sums[targets[i]] += static_cast<long double>(numbers[i]))
                    : join(joiner, total, numbers[i], dtype);
  }
  if (primitive == Primitive::mean) {
    for (Number& total : totals) total = join(Primitive::div, total, static_cast<Number>(length), dtype);
  }
  write_all(result, totals);
  return result;
}

template <class Number>
Tensor scan(const Operation& operation) {
  const Primitive joiner = joining_primitive(operation.node.primitive);
  const Tensor& x = operation.operands[0];
  const std::int64_t stride = dense_strides(x.shape())[operation.axis()];
  const std::int64_t length = x.shape()[operation.axis()];
  std::vector<Number> numbers = read<Number>(x);
  for (std::int64_t i = 0; i < x.count(); ++i) {
    if (i / stride % length > 0) numbers[i] = join(joiner, numbers[i - stride], numbers[i], x.dtype());
  }
  Tensor result(operation.held, x.shape());
  write_all(result, numbers);
  return result;
}

template <class Number>
Tensor put_along(const Operation& operation) {
  const Tensor& x = operation.operands[0];
  if (operation.operands[1].shape() != operation.operands[2].shape()) {
    throw Error("the indices and the updates differ in shape");
  }
  const std::optional<Primitive> joiner = combining_primitive(operation.node.attributes);
  const Extents offsets = offsets_along(x.shape(), operation.operands[1], operation.axis());
  const std::vector<Number> updates = read<Number>(operation.operands[2]);
  std::vector<Number> numbers = read<Number>(x);
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    Number& number = numbers[offsets[i]];
    number = joiner ? join(*joiner, number, updates[i], x.dtype()) : updates[i];
  }
  Tensor result(operation.held, x.shape());
  write_all(result, numbers);
  return result;
}

template <class Number>
bool sorts_before(Number a, Number b, DType dtype) {
  if constexpr (is_real<Number>) {
    return std::isnan(b) ? !std::isnan(a) : a < b;
  } else {
    return join(Primitive::less, a, b, dtype) != 0;
  }
}

template <class Number>
Tensor argsort(const Operation& operation) {
  const Tensor& x = operation.operands[0];
  const std::size_t axis = operation.axis();
  const std::int64_t count = operation.integer("count");
  if (count < 0 || count > x.shape()[axis]) {
    throw Error(fmt::format("cannot take the first {} of {} elements", count, x.shape()[axis]));
  }
  Extents extents = x.shape();
  extents[axis] = count;
  Tensor result(DType::i64, extents);
  if (result.count() == 0) return result;

  const bool descending = operation.node.attributes["descending"].boolean();
  const std::vector<Number> numbers = read<Number>(x);
  const std::int64_t stride = dense_strides(x.shape())[axis];
  Extents order(x.shape()[axis]);
  for (std::int64_t line = 0; line < result.count() / count; ++line) {
    allow_interrupt();
    const auto offset = [&](std::int64_t index, std::int64_t length) {
      return (line / stride * length + index) * stride + line % stride;
    };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](std::int64_t a, std::int64_t b) {
      if (descending) std::swap(a, b);
      return sorts_before(numbers[offset(a, std::ssize(order))], numbers[offset(b, std::ssize(order))], x.dtype());
    });
    for (std::int64_t i = 0; i < count; ++i) result.set_integer(offset(i, count), order[i]);
  }
  return result;
}

/// Adds the product of a row of `k` and a `k` by `n` matrix to `out`.
template <class Number>
void multiply_row(const Number* row, const Number* matrix, std::int64_t k, std::int64_t n, Number* out) {
  using Wrapping = std::conditional_t<is_real<Number>, double, std::uint64_t>;
  for (std::int64_t i = 0; i < k; ++i) {
    const auto factor = static_cast<Wrapping>(row[i]);
    for (std::int64_t j = 0; j < n; ++j) {
      out[j] = static_cast<Number>(static_cast<Wrapping>(out[j]) + factor * static_cast<Wrapping>(matrix[i * n + j]));
    }
  }
}

/// The rows of a product, each as a row of `a` and a matrix of `b`. A row with the matrix -1 is zero.
struct Pairing {
  Extents extents;  // of the result, without its columns
  Extents rows;
  Extents matrices;
};

Pairing pair_by_batch(const Extents& a, const Extents& b) {
  const Extents rows(a.begin(), a.end() - 1);
  Extents matrices(b.begin(), b.end() - std::min<std::ptrdiff_t>(std::ssize(b), 2));
  if (a.size() > 1) matrices.push_back(1);
  const Extents extents = common_extents(rows, matrices);
  return {extents, broadcast_offsets(rows, extents), broadcast_offsets(matrices, extents)};
}

Pairing pair_by_offsets(std::int64_t rows, std::int64_t groups, const Extents& offsets) {
  if (!std::ranges::is_sorted(offsets) || (!offsets.empty() && (offsets.front() < 0 || offsets.back() > rows))) {
    throw Error(fmt::format("the offsets must rise from 0 to at most {}", rows));
  }
  Pairing pairing{.extents = {rows}};
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t group = std::ranges::upper_bound(offsets, row) - offsets.begin() - 1;
    pairing.rows.push_back(row);
    pairing.matrices.push_back(group < groups ? group : -1);
  }
  return pairing;
}

template <class Number>
Tensor matmul(const Operation& operation) {
  const Extents& a = operation.operands[0].shape();
  const Extents& b = operation.operands[1].shape();
  const std::int64_t k = a.back();
  const std::int64_t n = b.size() > 1 ? b.back() : 1;
  if (k != b[b.size() > 1 ? b.size() - 2 : 0]) {
    throw Error(fmt::format("cannot multiply {} by {}", shape_text(shape_of(a)), shape_text(shape_of(b))));
  }
  Pairing pairing = operation.operands.size() == 3
                        ? pair_by_offsets(a[0], b[0], read<std::int64_t>(operation.operands[2]))
                        : pair_by_batch(a, b);
  if (b.size() > 1) pairing.extents.push_back(n);

  Tensor result(operation.held, pairing.extents);
  const std::vector<Number> left = read<Number>(operation.operands[0]);
  const std::vector<Number> right = read<Number>(operation.operands[1]);
  std::vector<Number> totals(result.count());
  for (std::int64_t i = 0; i < std::ssize(pairing.rows); ++i) {
    if (pairing.matrices[i] < 0) continue;
    allow_interrupt();
    multiply_row(left.data() + pairing.rows[i] * k, right.data() + pairing.matrices[i] * k * n, k, n,
                 totals.data() + i * n);
  }
  write_all(result, totals);
  return result;
}

template <class Number>
Tensor run_as(const Operation& operation) {
  const Primitive primitive = operation.node.primitive;
  if (primitive == Primitive::matmul) return matmul<Number>(operation);
  if (primitive == Primitive::put_along) return put_along<Number>(operation);
  if (primitive == Primitive::argsort) return argsort<Number>(operation);
  if (info(primitive).family == Family::scan) return scan<Number>(operation);
  return info(primitive).family == Family::reduction ? reduction<Number>(operation) : pointwise<Number>(operation);
}

}  // namespace

Tensor run_arithmetic(const Operation& operation) {
  if (operation.node.primitive == Primitive::cast) return cast(operation);
  if (operation.node.primitive == Primitive::bitcast) return bitcast(operation);
  const bool on_floats = std::ranges::any_of(operation.operands, is_float, &Tensor::dtype);
  return on_floats ? run_as<double>(operation) : run_as<std::int64_t>(operation);
}

}  // namespace fusible
