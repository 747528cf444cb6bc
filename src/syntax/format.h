#pragma once

#include <string>

namespace fusible {

/// The text with the standard spaces and indents, and each clause on a line of its own. Comments, other line breaks,
/// the kind of line end and a byte-order mark are kept. Throws `Error` with the syntax errors.
std::string formatted(std::string path, const std::string& bytes);

}  // namespace fusible
