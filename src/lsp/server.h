#pragma once

#include <filesystem>
#include <iosfwd>

namespace fusible::lsp {

/// Answers an editor until it says `exit` or closes the input, and says whether it asked to shut down first.
/// To show the definition of a standard op, the server writes its file under `scratch`.
bool serve(std::istream& input, std::ostream& output, const std::filesystem::path& scratch);

}  // namespace fusible::lsp
