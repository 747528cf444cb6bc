#include "backends/gpu/source.h"

#include <array>
#include <cctype>
#include <ranges>
#include <set>

#include <fmt/format.h>

#include "backends/gpu/core_source.h"
#include "backends/gpu/statements.h"
#include "fusible/diagnostic.h"
#include "kernel/backend.h"

namespace fusible::gpu {
namespace {

constexpr std::string_view prelude_begin = "// ---- Prelude: all that is particular to the target.\n";
constexpr std::string_view prelude_end = "// ---- End of the prelude.\n";

constexpr std::string_view type_names = R"(using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;
)";

std::vector<Definition> narrow_type_names() {
  std::vector<Definition> names;
  for (const DType dtype : {DType::f16, DType::bf16, DType::f8e4m3, DType::f8e4m3fnuz, DType::f8e5m2, DType::f8e5m2fnuz,
                            DType::f8e8m0, DType::f4e2m1}) {
    const std::string name(to_string(dtype));
    names.push_back({name, fmt::format("using {} = {};  // its bits", name, bit_width(dtype) == 16 ? "u16" : "u8")});
  }
  names.push_back(format_definition());
  return names;
}

std::vector<Definition> memory_helpers() {
  return {
      {"Piece", R"(
// What one instruction reads or writes.
template <int Bytes> struct alignas(Bytes) Piece { u32 words[Bytes / 4]; };
template <> struct Piece<2> { u16 words[1]; };
template <> struct Piece<1> { u8 words[1]; };)"},
      {"load", R"(
template <int Bytes, class Lanes>
DEVICE void load(Lanes& lanes, const void* from, bool guard = true) {
  Piece<Bytes> pieces[sizeof lanes / Bytes] = {};
  if (guard) LANES(sizeof lanes / Bytes) pieces[i] = aligned<const Piece<Bytes>>(from)[i];
  copy_bits(lanes, pieces);
})"},
      {"store", R"(
template <int Bytes, class Lanes>
DEVICE void store(const Lanes& lanes, void* to, bool guard = true) {
  Piece<Bytes> pieces[sizeof lanes / Bytes];
  copy_bits(pieces, lanes);
  if (guard) LANES(sizeof lanes / Bytes) aligned<Piece<Bytes>>(to)[i] = pieces[i];
})"},
      {"Packed", R"(
// Narrow lanes share registers.
template <class T, int N> struct Packed : Piece<N * sizeof(T)> {};)"},
      {"lane", R"(
template <class T, int N>
DEVICE T lane(const Packed<T, N>& lanes, int i) { return T(lanes.words[i * sizeof(T) / 4] >> i * sizeof(T) % 4 * 8); })"},
      {"put", R"(
// Into a lane that is zero.
template <class T, int N>
DEVICE void put(Packed<T, N>& lanes, int i, u32 bits) {
  lanes.words[i * sizeof(T) / 4] |= (bits & ((1u << 8 * sizeof(T)) - 1)) << i * sizeof(T) % 4 * 8;
})"},
      {"narrow", R"(
template <u32 Pack(f32, f32), class T, int N>
DEVICE void narrow(Packed<T, N>& to, const f32 (&from)[N]) {
  LANES(N / 2) to.words[i * sizeof(T) / 2] |= Pack(from[2 * i], from[2 * i + 1]) << i * sizeof(T) % 2 * 16;
})"},
      {"widen", R"(
template <f32 Unpack(u32, int), class T, int N>
DEVICE void widen(f32 (&to)[N], const Packed<T, N>& from) {
  LANES(N) to[i] = Unpack(from.words[i * sizeof(T) / 4] >> i / 2 * sizeof(T) % 2 * 16, i % 2);
})"},
  };
}

std::vector<Definition> value_helpers() {
  return {
      {"shuffle_xor", R"(
// The value in the thread whose index differs from this one's by the bits of `mask`.
template <class T>
DEVICE T shuffle_xor(T value, u32 mask) {
  struct Words { u32 at[sizeof(T) / 4]; } words = bit_cast<Words>(value);
  LANES(sizeof(T) / 4) words.at[i] = shuffle_word(words.at[i], mask);
  return bit_cast<T>(words);
})"},
      {"choose", "template <class T> DEVICE T choose(bool first, T a, T b) { return first ? a : b; }"},
      {"maximum", R"(template <class T> DEVICE T maximum(T a, T b) { return a > b ? a : b; }
DEVICE f64 maximum(f64 a, f64 b) { return a == 0 && b == 0 ? a + b : a > b || a != a ? a : b; })"},
      {"minimum", R"(template <class T> DEVICE T minimum(T a, T b) { return a < b ? a : b; }
DEVICE f64 minimum(f64 a, f64 b) { return -maximum(-a, -b); })"},
      {"add", "template <class T> DEVICE T add(T a, T b) { return T(u64(a) + u64(b)); }  // wraps"},
      {"sub", "template <class T> DEVICE T sub(T a, T b) { return T(u64(a) - u64(b)); }  // wraps"},
      {"mul", "template <class T> DEVICE T mul(T a, T b) { return T(u64(a) * u64(b)); }  // wraps"},
      {"neg", "template <class T> DEVICE T neg(T a) { return T(0 - u64(a)); }  // wraps"},
  };
}

bool has_word(std::string_view text, std::string_view word) {
  const auto continues = [&](std::size_t at) {
    return at < text.size() && (std::isalnum(static_cast<unsigned char>(text[at])) != 0 || text[at] == '_');
  };
  for (std::size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    if (!continues(at - 1) && !continues(at + word.size())) return true;
  }
  return false;
}

/// The text, after those of the definitions that it needs.
std::string with_definitions(const std::vector<Definition>& definitions, std::string text) {
  for (const Definition& definition : definitions | std::views::reverse) {
    if (definition.name.empty() || has_word(text, definition.name)) text.insert(0, definition.text + "\n");
  }
  return text;
}

}  // namespace

std::vector<Definition> math_functions(std::string (*define)(const MathFunction&, std::string_view type)) {
  constexpr auto functions = std::to_array<MathFunction>({{"fma", 3},
                                                          {"fmod", 2},
                                                          {"pow", 2},
                                                          {"fabs"},
                                                          {"floor"},
                                                          {"ceil"},
                                                          {"rint"},
                                                          {"sqrt"},
                                                          {"exp"},
                                                          {"exp2"},
                                                          {"log"},
                                                          {"log2"},
                                                          {"sin"},
                                                          {"cos"},
                                                          {"tanh"},
                                                          {"erf"}});
  std::vector<Definition> definitions;
  for (const MathFunction& function : functions) {
    definitions.push_back(
        {fmt::format("math_{}", function.name), define(function, "f32") + "\n" + define(function, "f64")});
  }
  return definitions;
}

std::string forward_math(const MathFunction& function, std::string_view type, std::string_view callee) {
  std::string parameters = fmt::format("{} a", type);
  std::string arguments = "a";
  for (char name = 'b'; name < 'a' + function.operands; ++name) {
    parameters += fmt::format(", {} {}", type, name);
    arguments += fmt::format(", {}", name);
  }
  return fmt::format("DEVICE {} math_{}({}) {{ return {}({}); }}", type, function.name, parameters, callee, arguments);
}

std::string emit_source(const kernel::Program& program, std::string_view name, const Dialect& dialect) {
  std::string text;
  for (std::size_t index = 0; index < program.kernels.size(); ++index) {
    text += "\n" + emit_kernel(program, program.kernels[index], kernel::entry_name(name, index));
  }
  text = with_definitions(core_definitions(dialect.machine), with_definitions(dialect.cores, text));
  text = with_definitions(memory_helpers(), with_definitions(value_helpers(), text));
  text = fmt::format("{}\n#define LANES(count) UNROLL for (int i = 0; i < int(count); ++i)\n{}", prelude_end, text);
  std::set<std::string> needed;
  for (const kernel::Kernel& kernel : program.kernels)
    needed.insert(kernel.definitions.begin(), kernel.definitions.end());
  for (const std::string& definition : needed) text.insert(0, definition + "\n");
  text = fmt::format("\n{}{}", prelude_begin, with_definitions(dialect.prelude, text));
  return fmt::format(
      "// {} for {}, generated by Fusible.\n// {}\nnamespace fusible {{\n\n{}{}\n}}  // namespace fusible\n", name,
      dialect.target, dialect.remark, type_names, with_definitions(narrow_type_names(), text));
}

std::string swap_prelude(std::string_view source, const std::vector<Definition>& prelude) {
  const std::size_t begin = source.find(prelude_begin);
  const std::size_t end = source.find(prelude_end, begin);
  if (end == std::string_view::npos) throw Error("the two comments that mark the source's prelude are missing");
  return std::string(source.substr(0, begin)) + with_definitions(prelude, std::string(source.substr(end)));
}

}  // namespace fusible::gpu
