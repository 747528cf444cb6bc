#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lang/check.h"
#include "lsp/vocabulary.h"

// An editor's questions about a place in a file.
namespace fusible::lsp {

struct Place {
  const Analysis& analysis;
  std::shared_ptr<const SourceFile> file;
  std::size_t offset;
};

/// Where the name at the place is declared or first bound. It points nowhere if there is no such name.
Span declaration_at(const Place& place);

/// What the name at the place means, in Markdown.
std::optional<std::string> hover_text(const Place& place);

/// The words that may stand at the place. The declaration that holds it need not parse.
std::vector<Word> completions(const Place& place);

}  // namespace fusible::lsp
