#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "fusible/dtype.h"
#include "fusible/size.h"

namespace fusible {

/// An index into one of a graph's or a program's tables. A default one points nowhere.
template <class Tag>
struct Id {
  static constexpr std::uint32_t none = UINT32_MAX;
  std::uint32_t index = none;

  explicit operator bool() const { return index != none; }
  auto operator<=>(const Id&) const = default;
};

using ValueId = Id<struct ValueTag>;
using NodeId = Id<struct NodeTag>;
using SourceId = Id<struct SourceTag>;

/// What an attribute, an option or a name in a rule holds. Every integer is a `Size`.
/// Only a name holds a `ValueId`.
class Datum {
 public:
  using None = std::monostate;
  using List = std::vector<Datum>;
  using Variant = std::variant<None, bool, Size, double, std::string, DType, ValueId, List>;

  // NOLINTBEGIN(*-explicit-*): attributes are written as plain literals
  Datum() = default;
  template <std::same_as<bool> Bool>
  Datum(Bool value) : held_(value) {}
  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  Datum(Integer value) : held_(Size(static_cast<std::int64_t>(value))) {}
  Datum(Size value) : held_(std::move(value)) {}
  Datum(double value) : held_(value) {}
  Datum(std::string value) : held_(std::move(value)) {}
  Datum(const char* value) : held_(std::string(value)) {}
  Datum(DType value) : held_(value) {}
  Datum(ValueId value) : held_(value) {}
  Datum(List items) : held_(std::move(items)) {}
  template <class Item>
  Datum(const std::vector<Item>& items) : held_(List(items.begin(), items.end())) {}
  // NOLINTEND(*-explicit-*)

  // Out of line, because the variant is slow to compile.
  Datum(const Datum& other);
  Datum(Datum&& other) noexcept;
  Datum& operator=(const Datum& other);
  Datum& operator=(Datum&& other) noexcept;
  ~Datum();

  [[nodiscard]] const Variant& held() const { return held_; }
  [[nodiscard]] bool is_none() const { return held_.index() == 0; }
  template <class T>
  [[nodiscard]] const T* get_if() const {
    return std::get_if<T>(&held_);
  }

  /// Each throws `Error`, saying what it wanted and what is held, if the kind is another.
  [[nodiscard]] bool boolean() const;          // also from the integers 0 and 1
  [[nodiscard]] std::int64_t integer() const;  // a constant size
  [[nodiscard]] const Size& size() const;
  [[nodiscard]] double number() const;  // also from a constant size or a boolean
  [[nodiscard]] const std::string& string() const;
  [[nodiscard]] DType dtype() const;
  [[nodiscard]] ValueId value() const;
  [[nodiscard]] const List& list() const;
  [[nodiscard]] std::vector<std::int64_t> integers() const;  // a list, or one integer
  [[nodiscard]] Shape sizes() const;                         // a list, or one size

  /// Same kind and form. Floats compare by their bits, so NaN equals itself and -0 differs from 0.
  bool operator==(const Datum& other) const;
  [[nodiscard]] std::size_t hash() const;

 private:
  Variant held_;
};

/// As `.fuse` text that reads back to the same datum; a value prints as `%index`.
std::string to_string(const Datum& datum);

/// Named data, sorted by name. Copies share it until one of them changes.
class Attributes {
 public:
  using Entry = std::pair<std::string, Datum>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries);

  void set(std::string_view name, Datum datum);
  [[nodiscard]] const Datum* find(std::string_view name) const;
  [[nodiscard]] const Datum& operator[](std::string_view name) const;  // none if absent

  [[nodiscard]] bool empty() const { return !entries_; }
  [[nodiscard]] const Entry* begin() const { return entries_ ? entries_->data() : nullptr; }
  [[nodiscard]] const Entry* end() const { return entries_ ? entries_->data() + entries_->size() : nullptr; }
  bool operator==(const Attributes& other) const;

 private:
  std::shared_ptr<std::vector<Entry>> entries_;  // null if there are none
};

}  // namespace fusible
