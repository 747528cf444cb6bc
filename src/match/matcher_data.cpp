// Attributes, types and computed constants.

#include <algorithm>

#include "graph/primitives.h"
#include "graph/scalar.h"
#include "lang/expr.h"
#include "match/matcher.h"

namespace fusible {
namespace {

std::size_t leading_ones(const Shape& shape) {
  return static_cast<std::size_t>(std::ranges::find_if(shape, [](const Size& dim) { return dim != 1; }) -
                                  shape.begin());
}

}  // namespace

void Matcher::match_attributes(const Term& term, const Node& node, std::size_t index, Next next) {
  while (index < term.attributes.size() && !term.attributes[index]) ++index;
  if (index == term.attributes.size()) {
    next();
    return;
  }
  const AttributeInfo& attribute = info(term.primitive).attributes[index];
  const Site site{.kind = attribute.is_axis ? Kind::axis : Kind::attribute,
                  .value = node.outputs[0],
                  .attribute = attribute.name,
                  .node = &node};
  match_datum(term.attributes[index], argument_for(node, attribute.name), site,
              [&] { match_attributes(term, node, index + 1, next); });
}

void Matcher::match_datum(TermId id, const Datum& datum, const Site& site, Next next) {
  const Term& term = pattern_[id];
  const Binding held = bindings_[id.index];
  const auto* items = datum.get_if<Datum::List>();
  if (term.inner) {
    match_datum(term.inner, datum, site, next);
  } else if (term.kind == Term::Kind::literal) {
    compare(id, *term.literal, datum, site, [&] { bind(id, {.datum = &datum}, next); });
  } else if (term.kind == Term::Kind::name) {
    held.is_bound() ? compare(id, datum_of(id), datum, site, next) : bind(id, {.datum = &datum}, next);
  } else if (term.kind == Term::Kind::list && items != nullptr && items->size() == term.operands.size() &&
             site.kind != Kind::axis) {
    match_data(term.operands, *items, site, next);
  } else {
    defer({.term = id, .datum = &datum, .site = site}, next);
  }
}

void Matcher::match_data(std::span<const TermId> terms, std::span<const Datum> data, const Site& site, Next next) {
  if (terms.empty()) {
    next();
    return;
  }
  match_datum(terms[0], data[0], site, [&] { match_data(terms.subspan(1), data.subspan(1), site, next); });
}

/// The element type is checked on the value that the name binds, which is before any casts that were looked through.
/// The shape is checked on `seen`, the value as its reader sees it.
void Matcher::match_type(TermId id, ValueId seen, Next next) {
  const TypeTerms& type = *pattern_[id].type;
  const auto shape = [&] { type.pattern->has_shape ? match_shape(id, seen, next) : next(); };
  if (!type.dtype && type.pattern->dtype_class == TypePattern::Class::any) {
    shape();
    return;
  }
  const Datum bound = datum_of(id);
  const ValueId value = bound.get_if<ValueId>() != nullptr ? bound.value() : seen;
  const Datum dtype = graph_.type(value).dtype;
  if (!is_in_class(dtype.dtype(), type.pattern->dtype_class)) {
    fail({.kind = Kind::type, .term = id, .value = value}, shape);
  } else if (type.dtype) {
    match_datum(type.dtype, dtype, {.kind = Kind::type, .value = value, .typed = id}, shape);
  } else {
    shape();
  }
}

void Matcher::match_shape(TermId id, ValueId value, Next next) {
  const TypeTerms& terms = *pattern_[id].type;
  const TensorType& type = graph_.type(value);
  const std::size_t named = terms.dims.size();
  const std::size_t rank = type.shape ? type.shape->size() : 0;
  // A rewrite rule's own types are exact: its replacement may count on the rank.
  const bool ignores_ones = fuses_ || pattern_[id].is_parameter || named == 0;
  const bool fits = terms.pattern->rest
                        ? named == 0 || rank >= named
                        : type.shape && rank >= named && rank - named <= (ignores_ones ? leading_ones(*type.shape) : 0);
  if (!fits) {
    if (reports_failures()) fail({.kind = Kind::shape, .term = id, .value = value}, next);
    return;
  }
  Datum::List dims;
  Datum::List strides;
  dims.reserve(named);
  for (std::size_t i = 0; i < named; ++i) {
    const std::size_t axis = i < terms.pattern->rest.value_or(0) ? i : rank - named + i;
    dims.emplace_back((*type.shape)[axis]);
    if (!terms.strides.empty()) strides.emplace_back(type.stride(static_cast<std::int64_t>(axis)));
  }
  match_data(terms.dims, dims, {.kind = Kind::shape, .value = value, .typed = id}, [&] {
    if (terms.strides.size() > strides.size()) return;
    match_data(terms.strides, strides, {.kind = Kind::layout, .value = value, .typed = id}, next);
  });
}

void Matcher::defer(const Deferred& deferred, Next next) {
  deferred_.push_back(deferred);
  next();
  deferred_.pop_back();
}

void Matcher::check_deferred(std::size_t index, Next next) {
  if (index == deferred_.size()) {
    next();
    return;
  }
  const auto rest = [&] { check_deferred(index + 1, next); };
  const Deferred deferred = deferred_[index];
  if (is_trying_ && awaits_names(deferred.term)) {
    rest();
    return;
  }
  const Term& term = pattern_[deferred.term];
  const Datum found = deferred.datum != nullptr ? *deferred.datum : Datum(deferred.site.value);

  // Solves `-c` for an unbound `c`: against the constant 2 it binds -2.
  if (term.kind == Term::Kind::primitive && term.primitive == Primitive::neg && datum_of(term.operands[0]).is_none()) {
    const auto number = constant_number(deferred.datum != nullptr ? found : *splat_value(graph_, deferred.site.value));
    if (number) match_datum(term.operands[0], -*number, deferred.site, rest);
    return;
  }
  if (const std::optional<Datum> expected = computed(deferred.term)) {
    compare(deferred.term, *expected, found, deferred.site, rest);
  } else if (!forgiven_.empty()) {
    rest();  // in a near miss, a name may just be unbound
  }
}

/// Nothing if the term reads a name that is no constant.
std::optional<Datum> Matcher::computed(TermId id) const {
  // Checked first, because it is common and the exception from `compute` is slow.
  const auto reads_a_tensor = [&](const auto& self, TermId part) -> bool {
    const Term& term = pattern_[part];
    if (term.is_loop()) return false;
    if (term.kind != Term::Kind::name) {
      return std::ranges::any_of(term.operands, [&](TermId operand) { return self(self, operand); });
    }
    const Datum datum = datum_of(part);
    return datum.is_none() || (datum.get_if<ValueId>() != nullptr && splat_value(graph_, datum.value()) == nullptr);
  };
  const Term& term = pattern_[id];
  if (term.expr == nullptr || (term.kind == Term::Kind::primitive && reads_a_tensor(reads_a_tensor, id)))
    return std::nullopt;
  try {
    return compute(*term.expr, scope_of(term.frame));
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Matcher::compare(TermId id, const Datum& expected, const Datum& found, const Site& site, Next next) {
  if (same_datum(expected, found, site)) {
    next();
  } else if (!reports_failures()) {
    return;
  } else if (!site.typed) {
    fail({.kind = site.kind,
          .term = id,
          .value = site.value,
          .attribute = site.attribute,
          .expected = expected,
          .found = found},
         next);
  } else {
    const Term& part = pattern_[id];
    fail({.kind = site.kind,
          .term = site.typed,
          .value = site.value,
          .attribute = part.name.empty() ? part.span->text() : part.name,
          .expected = part.kind == Term::Kind::literal ? Datum() : expected,
          .found = found},
         next);
  }
}

bool Matcher::same_datum(const Datum& expected, const Datum& found, const Site& site) const {
  const auto* expected_value = expected.get_if<ValueId>();
  const auto* found_value = found.get_if<ValueId>();
  if (expected_value != nullptr && found_value == nullptr) return same_datum(found, expected, site);
  if (found_value != nullptr) {
    if (expected == found) return true;
    const Datum* splat = splat_value(graph_, *found_value);
    const Datum* wanted = expected_value != nullptr ? splat_value(graph_, *expected_value) : &expected;
    if (splat == nullptr || wanted == nullptr) return false;
    // A rewrite may use either constant for the other, so their shapes must agree.
    if (expected_value != nullptr && !fuses_ && graph_.type(*expected_value).shape != graph_.type(*found_value).shape) {
      return false;
    }
    const std::optional<double> number = constant_number(*wanted);
    return number ? equals_literal(graph_, *found_value, *number) : *wanted == *splat;
  }

  const auto* expected_items = expected.get_if<Datum::List>();
  const auto* found_items = found.get_if<Datum::List>();
  const auto same = [&](const Datum& a, const Datum& b) { return same_datum(a, b, site); };
  if (expected_items != nullptr && site.kind == Kind::axis) {
    if (found_items == nullptr) return expected_items->size() == 1 && same(expected_items->front(), found);
    return expected_items->size() == found_items->size() && std::ranges::all_of(*found_items, [&](const Datum& axis) {
             return std::ranges::any_of(*expected_items, [&](const Datum& wanted) { return same(wanted, axis); });
           });
  }
  if (expected_items != nullptr && found_items != nullptr)
    return std::ranges::equal(*expected_items, *found_items, same);
  if (expected.get_if<Size>() != nullptr && found.get_if<Size>() != nullptr) {
    return same_size(expected.size(), found.size(), site);
  }
  const std::optional<double> a = constant_number(expected);
  const std::optional<double> b = constant_number(found);
  // Hosts often hold an attribute in f32.
  return a && b ? *a == *b || round_to(*a, DType::f32) == *b : expected == found;
}

bool Matcher::same_size(const Size& expected, const Size& found, const Site& site) const {
  if (expected == found) return true;
  if (const auto constant = expected.constant(); constant && site.node != nullptr && !site.node->inputs.empty()) {
    const TensorType& operand = graph_.type(site.node->inputs[0]);
    if (site.kind == Kind::axis) {
      // Leading axes of length 1 that must be ignored.
      const std::int64_t ones = found.offset() + operand.rank() - *constant;
      const auto ignorable = static_cast<std::int64_t>(fuses_ ? leading_ones(operand.dims()) : 0);
      return *constant >= 0 && ones >= 0 && ones <= ignorable;
    }
    if (site.node->primitive == Primitive::reshape && *constant == -1) return true;
    if ((site.attribute == "start" || site.attribute == "stop") && *constant < 0) {
      return graph_.facts.equal(operand.dim(site.node->attributes["axis"].integer()) + expected, found) == Truth::yes;
    }
  }
  return graph_.facts.equal(expected, found) == Truth::yes;
}

}  // namespace fusible
