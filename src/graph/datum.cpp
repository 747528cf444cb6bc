#include "fusible/datum.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

#include <fmt/format.h>

#include "fusible/diagnostic.h"
#include "support/hash.h"
#include "support/text.h"

namespace fusible {
namespace {

[[noreturn]] void throw_wrong_kind(std::string_view wanted, const Datum& datum) {
  throw Error(
      fmt::format("expected {}, but found {}", wanted, datum.get_if<ValueId>() ? "a tensor" : to_string(datum)));
}

template <class T>
const T& held_as(const Datum& datum, std::string_view wanted) {
  const T* held = datum.get_if<T>();
  if (held == nullptr) throw_wrong_kind(wanted, datum);
  return *held;
}

std::uint64_t bits_of(double number) { return std::isnan(number) ? ~0ULL : std::bit_cast<std::uint64_t>(number); }

std::string float_text(double number) {
  if (std::isnan(number)) return "nan";
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

}  // namespace

Datum::Datum(const Datum& other) = default;
Datum::Datum(Datum&& other) noexcept = default;
Datum& Datum::operator=(const Datum& other) = default;
Datum& Datum::operator=(Datum&& other) noexcept = default;
Datum::~Datum() = default;

bool Datum::boolean() const {
  if (const Size* size = get_if<Size>(); size != nullptr && (*size == 0 || *size == 1)) return *size == 1;
  return held_as<bool>(*this, "true or false");
}

std::int64_t Datum::integer() const {
  const Size& held = held_as<Size>(*this, "an integer");
  if (!held.is_constant()) throw_wrong_kind("a constant integer", *this);
  return held.offset();
}

const Size& Datum::size() const { return held_as<Size>(*this, "an integer"); }

double Datum::number() const {
  if (const Size* size = get_if<Size>(); size != nullptr && size->is_constant()) {
    return static_cast<double>(size->offset());
  }
  if (const bool* truth = get_if<bool>()) return *truth ? 1 : 0;
  return held_as<double>(*this, "a number");
}

const std::string& Datum::string() const { return held_as<std::string>(*this, "a string"); }
DType Datum::dtype() const { return held_as<DType>(*this, "an element type"); }
ValueId Datum::value() const { return held_as<ValueId>(*this, "a tensor"); }
const Datum::List& Datum::list() const { return held_as<List>(*this, "a list"); }

std::vector<std::int64_t> Datum::integers() const {
  if (get_if<Size>() != nullptr) return {integer()};
  std::vector<std::int64_t> all;
  all.reserve(list().size());
  for (const Datum& item : list()) all.push_back(item.integer());
  return all;
}

Shape Datum::sizes() const {
  if (get_if<Size>() != nullptr) return {size()};
  Shape all;
  all.reserve(list().size());
  for (const Datum& item : list()) all.push_back(item.size());
  return all;
}

bool Datum::operator==(const Datum& other) const {
  if (held_.index() != other.held_.index()) return false;
  if (const auto* number = get_if<double>()) return bits_of(*number) == bits_of(other.number());
  return held_ == other.held_;
}

std::size_t Datum::hash() const {
  std::size_t seed = held_.index();
  if (const auto* size = get_if<Size>()) return hash_combine(seed, size->hash());
  if (const auto* number = get_if<double>()) return hash_combine(seed, bits_of(*number));
  if (const auto* truth = get_if<bool>()) return hash_combine(seed, *truth ? 1 : 0);
  if (const auto* type = get_if<DType>()) return hash_combine(seed, static_cast<std::size_t>(*type));
  if (const auto* text = get_if<std::string>()) return hash_combine(seed, std::hash<std::string>()(*text));
  if (const auto* id = get_if<ValueId>()) return hash_combine(seed, id->index);
  if (const auto* items = get_if<List>()) {
    for (const Datum& item : *items) seed = hash_combine(seed, item.hash());
  }
  return seed;
}

std::string to_string(const Datum& datum) {
  if (datum.is_none()) return "none";
  if (const auto* truth = datum.get_if<bool>()) return *truth ? "true" : "false";
  if (const auto* size = datum.get_if<Size>()) return to_string(*size);
  if (const auto* number = datum.get_if<double>()) return float_text(*number);
  if (const auto* text = datum.get_if<std::string>()) return quote(*text);
  if (const auto* type = datum.get_if<DType>()) return std::string(to_string(*type));
  if (const auto* id = datum.get_if<ValueId>()) return fmt::format("%{}", id->index);
  std::string items;
  for (const Datum& item : datum.list()) items += (items.empty() ? "" : ", ") + to_string(item);
  return "[" + items + "]";
}

Attributes::Attributes(std::initializer_list<Entry> entries) {
  if (entries.size() == 0) return;
  entries_ = std::make_shared<std::vector<Entry>>();
  entries_->reserve(entries.size());
  for (const auto& [name, datum] : entries) set(name, datum);
}

void Attributes::set(std::string_view name, Datum datum) {
  if (entries_.use_count() != 1) entries_ = std::make_shared<std::vector<Entry>>(begin(), end());
  const auto place = std::ranges::find_if(*entries_, [&](const Entry& entry) { return entry.first >= name; });
  if (place != entries_->end() && place->first == name) {
    place->second = std::move(datum);
  } else {
    entries_->emplace(place, name, std::move(datum));
  }
}

const Datum* Attributes::find(std::string_view name) const {
  for (const Entry& entry : *this) {
    if (entry.first == name) return &entry.second;
  }
  return nullptr;
}

const Datum& Attributes::operator[](std::string_view name) const {
  static const Datum none;
  const Datum* found = find(name);
  return found != nullptr ? *found : none;
}

bool Attributes::operator==(const Attributes& other) const { return std::ranges::equal(*this, other); }

}  // namespace fusible
