#include "verify/palette.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/primitives.h"
#include "lang/expr.h"

namespace fusible::verify {

void Literals::gather(const Rule& rule, const Program& program, const Attributes& options) {
  const auto visit = [&](const Expr& part) { gather_part(part, program, options); };
  for (const Line& line : rule.match) for_each_part(line, visit);
  for (const Expr& guard : rule.guards) for_each_part(guard, visit);
  for (const auto& statement : rule.rewrite) {
    std::visit([&](const auto& step) { for_each_part(step.value, visit); }, statement);
  }
}

void Literals::gather(const Spelling& spelling, const Program& program, const Attributes& options) {
  for_each_part(spelling, [&](const Expr& part) { gather_part(part, program, options); });
}

void Literals::gather_part(const Expr& expr, const Program& program, const Attributes& options) {
  if (const auto* literal = std::get_if<Expr::Literal>(&expr.form)) add(literal->value);
  if (const auto* option = std::get_if<Expr::Option>(&expr.form); option && program.options.contains(option->name)) {
    const Datum* set = options.find(option->name);
    add(set != nullptr ? *set : program.options.at(option->name).fallback);
  }
  if (const auto* option = std::get_if<Expr::Option>(&expr.form)) asks_target |= option->name.starts_with("target.");
  if (const auto primitive = called_primitive(expr)) has_collective |= info(*primitive).family == Family::collective;
  if (const DefinitionId id = called_definition(expr); id && std::ranges::count(seen_, id) == 0) {
    seen_.push_back(id);
    for (const Spelling& spelling : program[id].spellings) gather(spelling, program, options);
  }
}

void Literals::add(const Datum& literal) {
  constexpr std::int64_t most_size = 1 << 16;
  const auto add_to = [](auto& known, const auto& value) {
    if (std::ranges::count(known, value) == 0) known.push_back(value);
  };
  if (const auto* items = literal.get_if<Datum::List>()) {
    for (const Datum& item : *items) add(item);
  }
  if (const auto* size = literal.get_if<Size>()) {
    if (size->offset() > 2 && size->offset() <= most_size) add_to(integers, size->offset());
    add_to(numbers, static_cast<double>(size->offset()));
  }
  if (const auto* number = literal.get_if<double>(); number && std::isfinite(*number)) add_to(numbers, *number);
  if (const auto* dtype = literal.get_if<DType>()) add_to(dtypes, *dtype);
  if (const auto* text = literal.get_if<std::string>()) add_to(strings, *text);
}

Palette::Palette(const Literals& literals, Random& random, bool integers)
    : literals_(literals), random_(random), most_small_size_(random.pick({3, 4, 8})) {
  using enum DType;
  dtype_ = integers ? random.pick({i32, i64, boolean}) : random.pick({f32, f32, f32, f32, f16, bf16});
  shape_.resize(random.pick({1, 2, 2, 2, 2, 3, 3, 4}));
  for (std::int64_t& extent : shape_) extent = random.between(2, most_small_size_);
  if (random.chance(0.5)) shape_.back() = size();
  if (random.chance(0.2)) shape_.front() = size();
}

void Palette::make_plain() {
  is_plain_ = true;
  dtype_ = DType::f32;
  shape_ = {8, 8};
}

std::int64_t Palette::size() {
  if (literals_.integers.empty() || random_.chance(is_wide_ ? 0.25 : 0.6)) return random_.between(1, most_small_size_);
  const std::int64_t named = random_.pick(literals_.integers);
  return random_.pick({named, named, 2 * named, named + 1, named - 1});
}

std::int64_t Palette::size_at(std::int64_t axis, const Extents& like) {
  if (is_plain()) return -axis > std::ssize(like) ? shape_.back() : like.end()[axis];
  return -axis > std::ssize(like) || random_.chance(is_wide_ ? 1 : 0.1) ? size() : like.end()[axis];
}

Extents Palette::shape(const Extents& like) {
  if (is_plain()) return like.empty() ? shape_ : like;
  Extents shape = like;
  if (is_wide_) {
    shape.resize(random_.between(0, 4));
    for (std::int64_t axis = -std::ssize(shape); axis < 0; ++axis) {
      shape.end()[axis] = -axis > std::ssize(like) || random_.chance(0.5) ? size() : like.end()[axis];
    }
  } else if (random_.chance(0.3) && !shape.empty()) {
    if (random_.chance(0.3))
      shape[random_.between(0, std::ssize(shape) - 1)] = 1;
    else
      shape.erase(shape.begin(), shape.begin() + random_.between(1, std::ssize(shape)));
  } else if (std::ranges::count(like, 1) == std::ssize(like) || random_.chance(0.15)) {
    shape = shape_;
  }
  return shape;
}

DType Palette::dtype(TypePattern::Class dtype_class, DType like) {
  const DType usual = like != DType::unknown ? like : dtype_;
  const bool is_named = like == DType::unknown && !literals_.dtypes.empty() && random_.chance(0.15);
  const DType chosen = is_named ? random_.pick(literals_.dtypes) : usual;
  return !is_wide_ && is_in_class(chosen, dtype_class) && bit_width(chosen) > 0 ? chosen : other_dtype(dtype_class);
}

DType Palette::other_dtype(TypePattern::Class dtype_class) {
  using enum DType;
  if (dtype_class == TypePattern::Class::f8) return random_.pick({f8e4m3, f8e4m3, f8e4m3fnuz, f8e5m2});
  if (dtype_class == TypePattern::Class::integer) return random_.pick({i32, i64, i8});
  const DType named = literals_.dtypes.empty() ? unknown : random_.pick(literals_.dtypes);
  return named != unknown && is_in_class(named, dtype_class) && random_.chance(0.5) ? named
                                                                                    : random_.pick({f32, f16, bf16});
}

Datum Palette::number(DType dtype) {
  if (dtype == DType::boolean) return random_.chance(0.5);
  if (is_integer(dtype)) return random_.chance(0.75) ? size() : -size();
  if (!literals_.numbers.empty() && random_.chance(is_wide_ ? 0.6 : 0.2)) return random_.pick(literals_.numbers);
  if (is_wide_ && random_.chance(0.3)) return static_cast<double>(size());
  return random_.pick({0.5, 2.0, 3.0, 1.5, 0.25, 7.0, 0.1, 1e-2, 1e-5, -0.5, -2.0, -3.0});
}

Extents Palette::reshaped(Extents shape) {
  const auto at = [&](std::int64_t last) { return shape.begin() + random_.between(0, last); };
  switch (random_.between(0, shape.size() > 1 ? 4 : 2)) {
    case 0:
      break;
    case 1:
      shape.insert(at(std::ssize(shape)), 1);
      break;
    case 2:
      if (const std::int64_t part = shape.empty() ? 1 : std::gcd(shape.back(), size()); !shape.empty()) {
        shape.back() /= part;
        shape.push_back(part);
      }
      break;
    case 3: {
      const auto first = at(std::ssize(shape) - 2);
      first[1] *= first[0];
      shape.erase(first);
      break;
    }
    default:
      std::ranges::reverse(shape);
  }
  return shape;
}

Datum Palette::attribute(std::string_view name, const Extents& x) {
  const std::int64_t rank = std::ssize(x);
  const std::int64_t longest = x.empty() ? 1 : std::ranges::max(x);
  if (name == "axis") return random_.chance(0.3) ? -1 : -random_.between(1, std::max<std::int64_t>(rank, 1));
  if (name == "keep" || name == "saturate" || name == "drop" || name == "descending" || name == "bool")
    return random_.chance(0.5);
  if (name == "to" || name == "dtype") return other_dtype(TypePattern::Class::any);
  if (name == "shape") return reshaped(x);
  if (is_wide_ && (name == "start" || name == "stop")) return random_.between(0, longest);
  if (name == "start" || name == "before" || name == "after") return random_.between(0, longest / 2);
  if (name == "stop") return random_.between(longest / 2 + 1, longest + 1);
  if (name == "step" || name == "dilation") return random_.pick({1, 1, 2});
  if (name == "count") return random_.between(1, x.empty() ? 1 : x.back());
  if (name == "combine") return random_.pick({"replace", "add", "mul", "min", "max"});
  if (name == "value" || name == "float") return number(DType::f32);
  if (name == "group" || name == "string") {
    return literals_.strings.empty() || random_.chance(0.3) ? "any" : random_.pick(literals_.strings);
  }
  if (name != "perm") return is_wide_ && random_.chance(0.2) ? random_.between(-2, 0) : size();
  Extents perm(x.size());
  std::iota(perm.begin(), perm.end(), 0);
  for (std::int64_t i = 1; i < rank; ++i) std::swap(perm[i], perm[random_.between(0, i)]);
  // The normal form has no transpose that moves nothing.
  if (rank < 2) throw Error("there are no axes to exchange");
  if (std::ranges::is_sorted(perm)) std::swap(perm[rank - 2], perm[rank - 1]);
  return perm;
}

}  // namespace fusible::verify
