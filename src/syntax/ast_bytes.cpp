#include "syntax/ast_bytes.h"

#include <cstring>
#include <type_traits>
#include <utility>

#include <boost/pfr/core.hpp>

namespace fusible::ast {
namespace {

/// The kinds of datum that a token can be.
enum class Token : std::uint8_t { none, integer, real, string };

class Packer {
 public:
  std::string bytes;

  template <class T>
  void put(const T& value) {
    if constexpr (std::is_scalar_v<T>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      boost::pfr::for_each_field(value, [&](const auto& field) { put(field); });
    }
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(static_cast<std::uint32_t>(items.size()));
    for (const T& item : items) put(item);
  }
  template <class T>
  void put(const std::optional<T>& held) {
    put(held.has_value());
    if (held) put(*held);
  }
  template <class T>
  void put(const std::shared_ptr<const T>& held) {
    put(held != nullptr);
    if (held) put(*held);
  }
  void put(const std::shared_ptr<const SourceFile>& file) { put(file != nullptr); }
  void put(const std::string& text) {
    put(static_cast<std::uint32_t>(text.size()));
    bytes += text;
  }
  void put(const Datum& datum) {
    const auto put_as = [this](Token kind, const auto& value) {
      put(kind);
      put(value);
    };
    if (datum.is_none()) return put(Token::none);
    if (datum.get_if<Size>() != nullptr) return put_as(Token::integer, datum.integer());
    datum.get_if<double>() != nullptr ? put_as(Token::real, datum.number()) : put_as(Token::string, datum.string());
  }
};

class Unpacker {
 public:
  Unpacker(std::string_view bytes, std::shared_ptr<const SourceFile> source)
      : next_(bytes.data()), source_(std::move(source)) {}

  template <class T>
  T take() {
    T value{};
    fill(value);
    return value;
  }

 private:
  template <class T>
  void fill(T& value) {
    if constexpr (std::is_scalar_v<T>) {
      std::memcpy(&value, std::exchange(next_, next_ + sizeof value), sizeof value);
    } else {
      boost::pfr::for_each_field(value, [&](auto& field) { fill(field); });
    }
  }
  template <class T>
  void fill(std::vector<T>& items) {
    items.resize(take<std::uint32_t>());
    for (T& item : items) fill(item);
  }
  template <class T>
  void fill(std::optional<T>& held) {
    if (take<bool>()) held = take<T>();
  }
  template <class T>
  void fill(std::shared_ptr<const T>& held) {
    if (take<bool>()) held = std::make_shared<const T>(take<T>());
  }
  void fill(std::shared_ptr<const SourceFile>& file) {
    if (take<bool>()) file = source_;
  }
  void fill(std::string& text) {
    const auto length = take<std::uint32_t>();
    text.assign(std::exchange(next_, next_ + length), length);
  }
  void fill(Datum& datum) {
    const auto kind = take<Token>();
    if (kind == Token::integer) datum = take<std::int64_t>();
    if (kind == Token::real) datum = take<double>();
    if (kind == Token::string) datum = take<std::string>();
  }

  const char* next_;
  std::shared_ptr<const SourceFile> source_;
};

}  // namespace

std::string to_bytes(const File& file) {
  Packer packer;
  packer.put(file);
  return std::move(packer.bytes);
}

File from_bytes(std::string_view bytes, const std::shared_ptr<const SourceFile>& source) {
  return Unpacker(bytes, source).take<File>();
}

}  // namespace fusible::ast
