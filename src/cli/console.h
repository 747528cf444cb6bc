#pragma once

#include <cstdio>
#include <new>
#include <string>
#include <string_view>

#include "fusible/diagnostic.h"

// Results go to standard output, and everything else to standard error.
namespace fusible::cli {

/// Only on a terminal, and not under `NO_COLOR`.
bool wants_colour(std::FILE* stream = stdout);

enum class Colour : std::uint8_t { bold = 1, red = 31, green = 32 };
/// For standard output: the text as it is, unless that wants colour.
std::string paint(std::string_view text, Colour colour);

void say(std::string_view text);
/// Throws `Error` if any of standard output could not be written.
void flush_output();

void complain(const Diagnostic& diagnostic);
void complain(const Error& error);

/// Does the work, and puts the file's name before any error that has no place of its own.
template <class Work>
auto blaming(const std::string& file, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (!error.diagnostics().empty()) throw;
    throw Error(file + ": " + error.what());
  } catch (const std::bad_alloc&) {
    throw Error(file + ": out of memory");
  }
}

}  // namespace fusible::cli
