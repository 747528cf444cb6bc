#include "syntax/errors.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "support/text.h"

namespace fusible {
namespace {

/// What NumPy, torch and ONNX call things, beside what this language does.
constexpr auto synonyms = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"amax", "reduce_max"},   {"amin", "reduce_min"},  {"arange", "iota"},        {"axes", "axis"},
    {"cat", "concat"},        {"clip", "clamp"},       {"concatenate", "concat"}, {"dim", "axis"},
    {"dims", "axis"},         {"dot", "matmul"},       {"dtype", "to"},           {"end", "stop"},
    {"epsilon", "eps"},       {"expand", "broadcast"}, {"keepdim", "keep"},       {"keepdims", "keep"},
    {"maximum", "max"},       {"minimum", "min"},      {"mm", "matmul"},          {"numel", "count"},
    {"permute", "transpose"}, {"reduce_mean", "mean"}, {"reduce_sum", "sum"},     {"view", "reshape"},
    {"where", "select"},
});

std::optional<std::string> likely_meant(std::string_view name, std::span<const std::string> candidates) {
  for (const auto& [theirs, ours] : synonyms) {
    if (theirs == name && std::ranges::count(candidates, ours) > 0) return std::string(ours);
  }
  return closest_name(name, candidates);
}

}  // namespace

Diagnostic error_at(const Span& span, std::string_view message, std::vector<Diagnostic> notes) {
  return {.severity = Severity::error, .message = printable(message), .span = span, .notes = std::move(notes)};
}

Diagnostic note_at(const Span& span, std::string_view message) {
  return {.severity = Severity::note, .message = printable(message), .span = span};
}

Diagnostic help(std::string_view message) { return {.severity = Severity::help, .message = printable(message)}; }

void fail_at(const Span& span, std::string_view message, std::vector<Diagnostic> notes) {
  throw Error({error_at(span, message, std::move(notes))});
}

std::string first_message(const Error& error) {
  return error.diagnostics().empty() ? error.what() : error.diagnostics().front().message;
}

std::string unknown_name(std::string_view kind, std::string_view name, std::span<const std::string> candidates) {
  const auto closest = likely_meant(name, candidates);
  return fmt::format("unknown {} '{}'{}", kind, name, closest ? fmt::format("; did you mean '{}'?", *closest) : "");
}

std::string listed(std::span<const std::string> items, std::string_view last_separator) {
  if (items.size() < 2) return items.empty() ? "" : items.front();
  return fmt::format("{} {} {}", fmt::join(items.first(items.size() - 1), ", "), last_separator, items.back());
}

Span join(const Span& first, const Span& last) { return {.file = first.file, .begin = first.begin, .end = last.end}; }

}  // namespace fusible
