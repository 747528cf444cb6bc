#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <list>
#include <set>
#include <span>
#include <string_view>

#include "fusible/tensor.h"
#include "onnx/origin.h"
#include "support/files.h"

// Tensors that a model keeps in files beside it.
namespace fusible::onnx {

/// How the file starts that a clone without Git LFS has in place of a large one.
constexpr std::string_view lfs_pointer_start = "version https://git-lfs";

/// The name of a model that has no file.
constexpr std::string_view model_in_memory = "<model>";

struct DataRange {
  std::filesystem::path file;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
  auto operator<=>(const DataRange&) const = default;
};

bool is_external(const pb::TensorProto& proto);

/// Throws `Error` if the file is missing, too short or outside the model's folder. If the model is a link, as in a
/// Hugging Face cache, the folder of its target counts too.
DataRange locate_data(const pb::TensorProto& proto, const std::filesystem::path& model_file);

void read_data(const DataRange& range, std::span<std::byte> into);

std::set<std::filesystem::path> data_files(const ModelFile& file);

bool has_external_data(const ModelFile& file);

/// If a link leaves the folder of `file`, gives the tensors of `model`, which came from it, locations with no link in
/// them. Returns the folder that the locations start from, which is empty if `file` has no external data. A missing
/// file is left for the runtime to report.
std::filesystem::path resolve_locations(pb::ModelProto& model, const ModelFile& file);

/// Writes the external data of a model that was read from `from` and is saved as `to`, into files named after it.
class DataWriter {
 public:
  DataWriter(const ModelFile& from, std::filesystem::path to);

  /// Writes a new tensor, and makes `proto` refer to it.
  void store(const Tensor& tensor, pb::TensorProto& proto);
  /// Makes the model's other external data load from its new place. In another folder that takes copies: runtimes
  /// refuse links. Once there are new tensors, those that they replaced are left behind.
  void carry_over(pb::ModelProto& model);
  /// No file is replaced before this.
  void commit() const;

 private:
  const StagedFile& add_file(const std::filesystem::path& source = {});
  std::uint64_t make_room(std::uint64_t length);
  void point_to_packed(pb::TensorProto& proto, std::uint64_t offset, std::uint64_t length) const;

  const ModelFile& from_;
  std::filesystem::path to_;
  std::set<std::filesystem::path> sources_;
  std::list<StagedFile> staged_;
  int number_ = 0;
  const StagedFile* packed_ = nullptr;  // holds the new tensors
  std::uint64_t packed_bytes_ = 0;
  std::set<const pb::TensorProto*> stored_;
};

}  // namespace fusible::onnx
