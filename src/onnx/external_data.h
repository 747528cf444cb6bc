#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <list>
#include <set>
#include <span>
#include <string_view>

#include "onnx/origin.h"
#include "support/files.h"

// Tensors that a model keeps in files beside it.
namespace fusible::onnx {

/// How the file starts that a clone without Git LFS has in place of a large one.
constexpr std::string_view lfs_pointer_start = "version https://git-lfs";

struct DataRange {
  std::filesystem::path file;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
};

bool is_external(const pb::TensorProto& proto);

/// Throws `Error` if the file is missing, too short or outside the model's folder. If the model is a link, as in a
/// Hugging Face cache, the folder of its target counts too.
DataRange locate_data(const pb::TensorProto& proto, const std::filesystem::path& model_file);

void read_data(const DataRange& range, std::span<std::byte> into);

std::set<std::filesystem::path> data_files(const ModelFile& file);

/// Makes the external data of a model read from `from` load from `to`. In another folder that takes copies, named after
/// the model: runtimes refuse links. The caller commits them.
std::list<StagedFile> move_external_data(pb::ModelProto& model, const ModelFile& from, const std::filesystem::path& to);

}  // namespace fusible::onnx
