#include "backends/rocm/code_object.h"

#include <cstdint>

#include <nlohmann/json.hpp>

#include "fusible/diagnostic.h"

namespace fusible::rocm {

std::map<std::string, kernel::Usage, std::less<>> read_usage(std::string_view code_object) {
  // The note's type, NT_AMDGPU_METADATA, and its padded owner. MessagePack follows.
  constexpr std::string_view note("\x20\0\0\0AMDGPU\0\0", 12);
  const std::size_t at = code_object.find(note);
  if (at == std::string_view::npos) throw Error("the code object has no metadata");
  try {
    const auto metadata = nlohmann::json::from_msgpack(code_object.substr(at + note.size()), /*strict=*/false);
    std::map<std::string, kernel::Usage, std::less<>> usage;
    for (const auto& entry : metadata.at("amdhsa.kernels")) {
      usage[entry.at(".name").get<std::string>()] = {
          .registers = entry.at(".vgpr_count").get<int>(),
          .shared_bytes = entry.at(".group_segment_fixed_size").get<std::int64_t>(),
          .spilled_bytes = 4 * entry.value(".vgpr_spill_count", std::int64_t{0})};  // scalars spill to vector registers
    }
    return usage;
  } catch (const nlohmann::json::exception& error) {
    throw Error(std::string("the code object's metadata is invalid: ") + error.what());
  }
}

}  // namespace fusible::rocm
