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
    {"where", "select"},      {"reduce_prod", "prod"}, {"topk", "top_k"},         {"scatter_add", "put_along"},
});

std::optional<std::string> likely_meant(std::string_view name, std::span<const std::string> candidates) {
  for (const auto& [theirs, ours] : synonyms) {
    if (theirs == name && std::ranges::count(candidates, ours) > 0) return std::string(ours);
  }
  return closest_name(name, candidates);
}

/// From the start of the line that holds the token before the span, through the span's first two characters.
std::string_view lead_up_to(const Span& span) {
  constexpr std::size_t reach = 200;
  const std::string_view text = span.file->text;
  const std::size_t begin = std::min<std::size_t>(span.begin, text.size());
  const std::string_view near = text.substr(begin - std::min(begin, reach), std::min(begin, reach) + 2);
  const std::size_t token = near.substr(0, std::min(begin, reach)).find_last_not_of(" \t\r\n");
  return near.substr(token == std::string_view::npos ? 0 : line_start(near, token));
}

}  // namespace

bool has_slash_comment(std::string_view text) {
  for (std::size_t at = 0; (at = text.find_first_of("/#", at)) != std::string_view::npos; ++at) {
    const std::string_view rest = text.substr(at);
    const std::size_t next = rest.find_first_not_of(' ', 2);
    const bool divides =
        next != std::string_view::npos && (rest[next] == '(' || (rest[next] >= '0' && rest[next] <= '9'));
    if (rest.starts_with("/*") || (rest.starts_with("//") && !divides)) return true;
    if (rest.starts_with('#')) at = std::min(text.find('\n', at), text.size());
  }
  return false;
}

Diagnostic comment_help() { return help("a comment starts with '#'"); }

Diagnostic error_at(const Span& span, std::string_view message, std::vector<Diagnostic> notes) {
  if (span.file && has_slash_comment(lead_up_to(span))) notes.push_back(comment_help());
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
