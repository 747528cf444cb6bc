#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "syntax/ast.h"

namespace fusible {

/// The `version` of `.fuse` text that this build writes, and the newest that it reads.
inline constexpr int fuse_version = 1;

/// Reads a `.fuse` file, but no more of it than `make_source` needs to refuse one that is too large.
std::string read_text(const std::filesystem::path& path);

/// Drops a byte-order mark. Throws `Error` if the bytes are not UTF-8, or too many.
std::shared_ptr<const SourceFile> make_source(std::string path, std::string bytes);

/// Gathers the syntax errors in the result, beside the declarations that have none.
ast::File parse(const std::shared_ptr<const SourceFile>& source);

/// Reads a text that is one expression, such as the argument of a flag. Throws `Error`.
ast::Expr parse_expression(const std::shared_ptr<const SourceFile>& source);

}  // namespace fusible
