#include "cli/console.h"

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include <unistd.h>

#include "support/text.h"

namespace fusible::cli {

bool wants_colour(std::FILE* stream) {
  const char* refusal = std::getenv("NO_COLOR");
  return isatty(fileno(stream)) != 0 && (refusal == nullptr || *refusal == '\0');
}

std::string paint(std::string_view text, Colour colour) {
  return painted(text, std::to_string(static_cast<int>(colour)), wants_colour());
}

void say(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

void flush_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw Error("standard output: cannot write: " + std::generic_category().message(errno));
  }
}

void complain(const Diagnostic& diagnostic) {
  std::fflush(stdout);  // keeps the order where both streams go to one pipe
  std::fputs(render(diagnostic, wants_colour(stderr)).c_str(), stderr);
}

void complain(const Error& error) {
  if (error.diagnostics().empty()) complain({.message = error.what()});
  for (const Diagnostic& diagnostic : error.diagnostics()) complain(diagnostic);
}

}  // namespace fusible::cli
