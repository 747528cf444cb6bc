#include <algorithm>

#include <fmt/format.h>

#include "lsp/queries.h"

namespace fusible::lsp {
namespace {

bool holds(const Span& span, const Place& place) {
  return span.file == place.file && span.begin <= place.offset && place.offset <= span.end;
}

std::string first_lines(std::string_view text) {
  constexpr int most_lines = 24;
  std::size_t end = 0;
  for (int line = 0; line < most_lines && end != std::string_view::npos; ++line) end = text.find('\n', end + 1);
  return end == std::string_view::npos ? std::string(text) : fmt::format("{}\n  ...", text.substr(0, end));
}

std::string markdown(std::string_view code, std::string_view summary) {
  return code.empty() ? std::string(summary) : fmt::format("```fuse\n{}\n```\n{}", first_lines(code), summary);
}

}  // namespace

Span declaration_at(const Place& place) {
  for (const Reference& reference : place.analysis.references) {
    if (holds(reference.use, place)) return reference.declaration;
  }
  for (const Reference& reference : place.analysis.references) {
    if (holds(reference.declaration, place)) return reference.declaration;
  }
  for (const Word& word : vocabulary(*place.analysis.program)) {
    if (holds(word.declaration, place)) return word.declaration;
  }
  return {};
}

std::optional<std::string> hover_text(const Place& place) {
  const std::string_view text = place.file->text;
  const auto [begin, end] = name_around(text, place.offset);
  const Span declaration = declaration_at(place);
  const std::string_view after = text.substr(std::min(text.find_first_not_of(" ?", end), text.size()));
  const std::vector<Word> words = vocabulary(*place.analysis.program);
  const auto word = std::ranges::find_if(words, [&, name = text.substr(begin, end - begin)](const Word& each) {
    if (declaration.file)
      return each.declaration.file == declaration.file && each.declaration.begin == declaration.begin;
    // Values and operators have separate names.
    return each.name == name && (each.kind != Word::Kind::function || after.starts_with('('));
  });
  if (word != words.end()) return markdown(word->code, word->summary);
  if (declaration.begin == declaration.end) return std::nullopt;
  return markdown(line_of(declaration),
                  fmt::format("`{}` is bound in line {}.", declaration.text(), declaration.line()));
}

}  // namespace fusible::lsp
