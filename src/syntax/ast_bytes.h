#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "syntax/ast.h"

// A parsed file as bytes, which only the build that wrote them may read: they are not checked.
namespace fusible::ast {

std::string to_bytes(const File& file);
File from_bytes(std::string_view bytes, const std::shared_ptr<const SourceFile>& source);

}  // namespace fusible::ast
