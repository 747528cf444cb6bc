#include "backends/rocm/code_object.h"

#include <cstdint>
#include <utility>

#include <llvm/Object/ELF.h>
#include <nlohmann/json.hpp>

#include "fusible/diagnostic.h"

namespace fusible::rocm {
namespace {

void check(llvm::Error error) {
  if (error) throw Error("the code object is invalid: " + llvm::toString(std::move(error)));
}

/// As MessagePack.
llvm::ArrayRef<std::uint8_t> metadata_note(std::string_view code_object) {
  auto file = llvm::object::ELF64LEFile::create(code_object);
  check(file.takeError());
  auto segments = file->program_headers();
  check(segments.takeError());
  llvm::ArrayRef<std::uint8_t> found;
  for (const auto& segment : *segments) {
    if (segment.p_type != llvm::ELF::PT_NOTE) continue;
    llvm::Error error = llvm::Error::success();
    for (const auto& note : file->notes(segment, error)) {
      if (note.getType() == llvm::ELF::NT_AMDGPU_METADATA) found = note.getDesc(segment.p_align);
    }
    check(std::move(error));
  }
  if (found.empty()) throw Error("the code object has no metadata");
  return found;
}

}  // namespace

std::map<std::string, kernel::Usage, std::less<>> read_usage(std::string_view code_object) {
  const llvm::ArrayRef<std::uint8_t> note = metadata_note(code_object);
  try {
    const auto metadata = nlohmann::json::from_msgpack(note.begin(), note.end());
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
