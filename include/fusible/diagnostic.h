#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace fusible {

struct SourceFile {
  std::string path;
  std::string text;  // UTF-8, with no byte-order mark
};

/// A range of bytes in a file. One with no file points nowhere.
struct Span {
  std::shared_ptr<const SourceFile> file;
  std::uint32_t begin = 0;
  std::uint32_t end = 0;

  [[nodiscard]] std::string_view text() const;
  [[nodiscard]] int line() const;              // from 1
  [[nodiscard]] int column() const;            // from 1, in characters
  [[nodiscard]] std::string location() const;  // "file.fuse:3:14"
};

enum class Severity : std::uint8_t { error, warning, note, help };

struct Diagnostic {
  Severity severity = Severity::error;
  std::string message;
  Span span;
  std::vector<Diagnostic> notes;
};

/// "file:line:column: error: message", the line with a caret under the span, then the notes.
std::string render(const Diagnostic& diagnostic, bool colour = false);

/// Bad input or usage. `what()` is the message, or the rendered diagnostics.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message);
  explicit Error(std::vector<Diagnostic> diagnostics);

  /// Empty for an error that has no place in a rule file.
  [[nodiscard]] const std::vector<Diagnostic>& diagnostics() const { return diagnostics_; }

 private:
  std::vector<Diagnostic> diagnostics_;
};

}  // namespace fusible
