#pragma once

#include <string>
#include <vector>

namespace fusible::cli {

using Row = std::vector<std::string>;

/// Rows in aligned columns under a heading. `alignment` has a `<` or a `>` for each column.
std::string table(const Row& heading, std::string_view alignment, const std::vector<Row>& rows);

}  // namespace fusible::cli
