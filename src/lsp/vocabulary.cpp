#include "lsp/vocabulary.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "graph/primitives.h"
#include "lang/builtins.h"
#include "support/text.h"

namespace fusible::lsp {
namespace {

using Kind = Word::Kind;

struct Keyword {
  std::string_view name;
  Kind kind;
  std::string_view summary;
};

constexpr auto keywords = std::to_array<Keyword>({
    {"rule", Kind::declaration_keyword, "A `match`, its guards, and then `fuse` or `rewrite`."},
    {"op", Kind::declaration_keyword, "One meaning with many spellings. The first spelling is the meaning."},
    {"pattern", Kind::declaration_keyword, "A choice between things that differ."},
    {"extern", Kind::declaration_keyword,
     "Declares a foreign operator (`extern op`) or a host's function (`extern fn`)."},
    {"import", Kind::declaration_keyword, "Reads another file, beside this one or built in."},
    {"option", Kind::declaration_keyword, "A named value with a default, which `--set` overrides."},
    {"pipeline", Kind::declaration_keyword, "Passes, in the order in which they run."},
    {"test", Kind::declaration_keyword, "A graph and the matches expected in it. `fusible test` runs it."},
    {"graph", Kind::declaration_keyword, "Typed inputs, lines and a `return`."},
    {"match", Kind::keyword, "What to find. A new name binds a value, and a repeated one must be the same value."},
    {"where", Kind::keyword, "A guard. It must be proved: one that is unknown does not match."},
    {"through", Kind::keyword, "`through cast` lets a `rewrite` rule skip casts."},
    {"fuse", Kind::keyword, "Moves the matched nodes into one region, which becomes one kernel."},
    {"grow", Kind::keyword, "Also takes in unclaimed neighbours: with `as host`, only those that the host would fuse."},
    {"rewrite", Kind::keyword, "Replaces matched values: `y -> ...`."},
    {"priority", Kind::keyword, "Among overlapping matches, the higher priority wins."},
    {"const", Kind::keyword, "Binds only a constant."},
    {"for", Kind::keyword,
     "`[f(x) for x in xs]` is any number of items. A match binds `xs`, and a guard or a rewrite maps over it."},
    {"from", Kind::keyword,
     "`(f(h, x) for x in xs from h = start)` is a chain of steps, each on the result `h` of the last."},
    {"return", Kind::keyword, "The results of a block or a graph."},
    {"pass", Kind::keyword, "Rules that compete for the same nodes."},
    {"repeat", Kind::keyword, "Runs the pass until nothing changes."},
    {"when", Kind::keyword, "Runs the pass only if this holds of the options, the target and the sizes."},
    {"before", Kind::keyword, "Puts the pass just before another."},
    {"after", Kind::keyword, "Puts the pass just after another."},
    {"expect", Kind::keyword,
     "`expect RULE: N` counts matches, and `expect uses OP: N` the instances of an op in them."},
    {"assume", Kind::keyword, "A fact about the sizes of a test's graph."},
    {"none", Kind::constant, "What a name holds if only an absent step binds it."},
    {"true", Kind::constant, ""},
    {"false", Kind::constant, ""},
    {"target.vendor", Kind::option, R"(`"nvidia"`, `"amd"` or `"cpu"`.)"},
    {"target.arch", Kind::option, R"(The target, such as `"sm_90"`, `"gfx942"` or `"cpu"`.)"},
    {"rule.action", Kind::option, R"(`"fuse"` or `"rewrite"`: what the rule that is being matched does.)"},
    {"f8", Kind::type, "Any float type of 8 bits."},
});

/// The comment lines that stand directly above a declaration.
std::string comment_above(const Span& span) {
  const std::string_view text = span.file->text;
  std::string comment;
  for (std::size_t start = line_start(text, span.begin); start > 0;) {
    const std::size_t end = start - (text.substr(0, start).ends_with("\r\n") ? 2 : 1);
    start = line_start(text, end);
    const std::string_view line = text.substr(start, end - start);
    if (!line.starts_with('#')) break;
    comment.insert(0, fmt::format("{}{}", line.substr(line.starts_with("# ") ? 2 : 1), comment.empty() ? "" : "\n"));
  }
  return comment;
}

Word primitive_word(const PrimitiveInfo& row) {
  constexpr std::array families{"pointwise", "reduction", "view",   "generator",
                                "indexed",   "scan",      "matrix", "collective"};
  Word word{.name = std::string(row.name), .kind = Kind::function};
  std::vector<std::string> shown(row.operands.begin(), row.operands.end());
  for (const AttributeInfo& attribute : row.attributes) {
    word.parameters.emplace_back(attribute.name);
    shown.push_back(
        fmt::format("{}{}", attribute.name, attribute.fallback ? "=" + to_string(*attribute.fallback) : ""));
  }
  word.code = fmt::format("{}({})", row.name, fmt::join(shown, ", "));
  word.summary = fmt::format("A primitive ({}).", families.at(static_cast<std::size_t>(row.family)));
  return word;
}

void add_language(std::vector<Word>& words) {
  for (const PrimitiveInfo& row : all_primitives()) {
    if (find_primitive(row.name) != nullptr) words.push_back(primitive_word(row));
  }
  for (const Builtin& builtin : all_builtins()) {
    if (builtin.summary.empty()) continue;
    words.push_back({std::string(builtin.name), Kind::function,
                     fmt::format("{}({})", builtin.name, fmt::join(builtin.parameters, ", ")),
                     std::string(builtin.summary)});
  }
  for (int code = 0; code < static_cast<int>(DType::unknown); ++code) {
    const auto dtype = static_cast<DType>(code);
    words.push_back(
        {std::string(to_string(dtype)), Kind::type, "", fmt::format("An element type of {} bits.", bit_width(dtype))});
  }
  for (const Keyword& each : keywords)
    words.push_back({std::string(each.name), each.kind, "", std::string(each.summary)});
}

}  // namespace

std::vector<Word> vocabulary(const Program& program) {
  std::vector<Word> words;
  // A later definition shadows an earlier one, and so comes first.
  for (const Definition& definition : program.definitions | std::views::reverse) {
    Word& word = words.emplace_back(definition.name, Kind::function, std::string(definition.extent.text()),
                                    comment_above(definition.extent));
    for (const Parameter& each : definition.parameters) {
      if (each.mode != Parameter::Mode::out) word.parameters.push_back(each.name);
    }
    word.declaration = definition.span;
  }
  for (const Rule& each : program.rules) {
    words.push_back(
        {each.name, Kind::rule, std::string(each.extent.text()), comment_above(each.extent), {}, each.span});
  }
  for (const auto& [name, each] : program.options) {
    words.push_back({name, Kind::option, std::string(line_of(each.span)), comment_above(each.span), {}, each.span});
  }
  add_language(words);
  return words;
}

std::pair<std::size_t, std::size_t> name_around(std::string_view text, std::size_t offset) {
  const auto is_letter = [&](std::size_t at) {
    const auto code = static_cast<unsigned char>(text[at]);
    return std::isalnum(code) != 0 || code == '_' || code >= 0x80U;
  };
  const auto is_part = [&](std::size_t at) {
    const bool is_scope = text.substr(at).starts_with("::") || text.substr(0, at + 1).ends_with("::");
    return is_letter(at) || is_scope || (text[at] == '.' && at > 0 && is_letter(at - 1));
  };
  std::size_t begin = offset;
  std::size_t end = offset;
  while (begin > 0 && is_part(begin - 1)) --begin;
  while (end < text.size() && is_part(end)) ++end;
  return {begin, end};
}

std::string_view line_of(const Span& span) {
  const std::string_view text = span.file->text;
  const std::size_t begin = std::min(text.find_first_not_of(" \t", line_start(text, span.begin)), text.size());
  return text.substr(begin, text.find_first_of("\r\n", begin) - begin);
}

}  // namespace fusible::lsp
