#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "fusible/datum.h"
#include "fusible/primitive.h"

// One element of a tensor, as an expression over axes.
namespace fusible::kernel {

using ExprId = Id<struct ExprTag>;

/// A bit for each axis, by its number.
using AxisSet = std::uint64_t;
inline AxisSet only(std::size_t axis) { return AxisSet{1} << axis; }
inline bool contains(AxisSet axes, std::size_t axis) { return (axes & only(axis)) != 0; }
inline bool includes(AxisSet axes, AxisSet others) { return (others & ~axes) == 0; }
std::vector<std::size_t> members(AxisSet axes);

struct Axis {
  Size extent;
  ExprId coordinate;
  bool is_unrolled = false;  // it picks among cases, so each coordinate should be known as code is generated
  SizeRange range;           // of a symbolic extent, where the variant's guard bounds it

  [[nodiscard]] std::optional<std::int64_t> most() const { return extent.is_constant() ? extent.offset() : range.most; }
};

struct Term {
  ExprId atom;  // of type i64
  Size scale;
  bool operator==(const Term&) const = default;
};

/// A constant plus scaled atoms: axes, and whatever is not linear in them.
struct Index {
  Size constant;
  std::vector<Term> terms;  // sorted by atom, with no scale of 0

  static Index of(ExprId atom) { return {0, {{atom, 1}}}; }
  [[nodiscard]] Size scale_of(ExprId atom) const;
  bool operator==(const Index&) const = default;
};

Index operator+(const Index& a, const Index& b);
Index operator+(const Index& index, const Size& size);
Index operator*(const Index& index, const Size& scale);

struct Expr {
  enum class Kind : std::uint8_t {
    axis,       // the coordinate on axis `number`
    quotient,   // index / size
    remainder,  // index % size
    clamped,    // index, brought within [0, size)
    stretched,  // likewise, for an operand whose `size` is either 1 or the `full` extent of the index
    index,      // index, as a value
    below,      // index < size
    constant,   // the double whose bits are `number`
    load,       // buffer `number` at index, if the operand (where there is one) holds
    apply,      // a pointwise primitive. A cast rounds, even to the operand's type, and saturates if `number` is 1
    checked,    // the first operand. The launch fails unless the second holds, or a third (if any) does not
    reduce,     // the first operand joined by the primitive over the axes in `number`, where a second (if any) holds
    scan,       // the operand joined by the primitive along the one axis in `number`, up to and including here
    // A core works these two out. Where it splits those axes into parts, the index says which part.
    product,  // the sum over the axes in `number` of one operand times the other
    online,   // the result of an `online_softmax` that the primitive names. It has the operands of that node
  };
  Kind kind = Kind::constant;
  DType dtype = DType::i64;
  Primitive primitive = Primitive::opaque;
  std::vector<ExprId> operands;
  Index index;
  Size size;
  Size full;
  std::uint64_t number = 0;
  double scale = 1;  // of the logits of an `online`
  AxisSet axes = 0;  // those that it depends on, which `Expressions` works out

  [[nodiscard]] bool applies(Primitive wanted) const { return kind == Kind::apply && primitive == wanted; }
  [[nodiscard]] std::optional<double> constant() const {
    return kind == Kind::constant ? std::optional(std::bit_cast<double>(number)) : std::nullopt;
  }
  [[nodiscard]] bool is_bounded_by_size() const { return kind >= Kind::quotient && kind <= Kind::stretched; }
  /// Whether it runs over the axes in `number`.
  [[nodiscard]] bool binds() const { return kind >= Kind::reduce; }
  [[nodiscard]] bool reduces() const { return kind == Kind::reduce || kind == Kind::scan; }
  /// Its operands and the atoms of its index.
  [[nodiscard]] std::vector<ExprId> children() const;
  bool operator==(const Expr&) const = default;
};

/// Axes, and expressions over them. Equal expressions share an id, which is higher than those of their children.
class Expressions {
 public:
  explicit Expressions(const SizeFacts& facts) : facts_(&facts) {}

  std::vector<Axis> axes;

  [[nodiscard]] const Expr& operator[](ExprId id) const { return exprs_[id.index]; }
  [[nodiscard]] std::size_t size() const { return exprs_.size(); }
  [[nodiscard]] const SizeFacts& facts() const { return *facts_; }

  // These invalidate references to expressions.
  ExprId add(Expr expr);
  std::size_t add_axis(Size extent);
  ExprId constant(double value, DType dtype);
  ExprId apply(Primitive primitive, DType dtype, std::vector<ExprId> operands);
  ExprId cast(ExprId operand, DType to, bool saturate = false);
  /// The conjunction. Either may be none, which holds.
  ExprId both(ExprId a, ExprId b);
  /// The index with each `i / n * n + i % n` in it as `i` again.
  [[nodiscard]] Index rejoined(Index index) const;
  /// That `0 <= index < size`; none if that is certain.
  ExprId within(const Index& index, const Size& size);

  /// These and all that they need, children first.
  [[nodiscard]] std::vector<ExprId> needed(const std::vector<ExprId>& roots) const;
  /// The outermost expressions that bind axes, among these and all that they need, in order.
  [[nodiscard]] std::vector<ExprId> binders(std::vector<ExprId> roots) const;
  /// The first of those among these that have the most elements; none if there is no load.
  [[nodiscard]] ExprId largest_load(std::span<const ExprId> ids) const;
  [[nodiscard]] bool needs(ExprId root, ExprId wanted) const;
  [[nodiscard]] AxisSet axes_of(const Index& index) const;
  /// Bounds over all coordinates, where they can be told.
  [[nodiscard]] std::optional<Size> least(const Index& index) const { return bound(index, false); }
  [[nodiscard]] std::optional<Size> most(const Index& index) const { return bound(index, true); }
  [[nodiscard]] Truth is_below(const Index& index, const Size& size) const;
  [[nodiscard]] bool is_natural(const Index& index) const { return is_below(index, 0) == Truth::no; }

 private:
  [[nodiscard]] std::optional<Size> bound(const Index& index, bool upper) const;
  [[nodiscard]] std::optional<Size> bound(const Expr& atom, bool upper) const;
  ExprId nonempty(const Index& index);

  const SizeFacts* facts_;
  std::vector<Expr> exprs_;
  std::unordered_multimap<std::size_t, ExprId> by_hash_;
};

/// A magnitude for choices that affect only speed, with every symbol taken to be large.
double typical(const Size& size);

/// About how far the index moves with a step along the axis. Behind an index that is data, that is far.
double typical_stride(const Expressions& exprs, const Index& index, std::size_t axis);
/// About how many places these axes have.
double typical_count(const Expressions& exprs, AxisSet axes);

}  // namespace fusible::kernel
