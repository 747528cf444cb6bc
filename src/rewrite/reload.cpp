#include "rewrite/reload.h"

#include <utility>

#include <fmt/format.h>

namespace fusible {

RuleSet load_rules(const Request& request) {
  Analysis analysis = analyze(request.files, request.options);
  if (!analysis.errors.empty()) throw Error(std::move(analysis.errors));
  return RuleSet(std::move(analysis.program));
}

RuleSet with_edit(const RuleSet& rules, const Span& span, const std::string& text) {
  Request request = *rules.program().request;
  UnsavedFiles& texts = request.options.unsaved;
  if (!span.file) {
    texts[request.files.emplace_back(fmt::format("<edit {}>", request.files.size() + 1))] = text;
  } else if (const auto file = texts.find(span.file->path); file != texts.end()) {
    file->second.replace(span.begin, span.end - span.begin, text);
  } else {
    throw Error(fmt::format("{} is no file of the user's, so it cannot be edited", span.file->path));
  }
  return load_rules(request);
}

}  // namespace fusible
