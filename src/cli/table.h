#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace fusible::cli {

using Row = std::vector<std::string>;

/// Rows in aligned columns under a heading. `alignment` has a `<` or a `>` for each column.
std::string table(const Row& heading, std::string_view alignment, const std::vector<Row>& rows);

/// "512 B", "1.5 MiB".
std::string bytes_text(std::uintmax_t bytes);

}  // namespace fusible::cli
