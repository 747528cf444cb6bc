#include "onnx/external_data.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <map>
#include <memory>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <onnx/onnx_pb.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "fusible/diagnostic.h"
#include "onnx/element_type.h"
#include "onnx/traversal.h"
#include "support/text.h"

namespace fusible::onnx {
namespace {

namespace fs = std::filesystem;
using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

/// Of a tensor in a file, so that a runtime can map it.
constexpr std::uint64_t page_bytes = 4096;

Error failure(const fs::path& path, std::string_view action) {
  return Error(fmt::format("cannot {} {}: {}", action, quote(path.string()), std::generic_category().message(errno)));
}

File open_file(const fs::path& path, const char* mode) {
  File file(std::fopen(path.c_str(), mode), &std::fclose);
  if (!file) throw failure(path, "open");
  return file;
}

const std::string* entry(const pb::TensorProto& proto, std::string_view key) {
  const auto found = std::ranges::find(proto.external_data(), key, &pb::StringStringEntryProto::key);
  return found == proto.external_data().end() ? nullptr : &found->value();
}

std::uint64_t byte_count(const pb::TensorProto& proto, std::string_view key) {
  const std::string* text = entry(proto, key);
  if (text == nullptr) return 0;
  std::uint64_t count = 0;
  const char* end = text->data() + text->size();
  if (std::from_chars(text->data(), end, count) != std::from_chars_result{.ptr = end, .ec = {}}) {
    throw Error(fmt::format("the {} of its external data, {}, is no number of bytes", key, quote(*text)));
  }
  return count;
}

fs::path folder_of(const fs::path& file) { return fs::weakly_canonical(fs::absolute(file).parent_path()); }

bool leads_outside(const fs::path& relative) { return relative.is_absolute() || *relative.begin() == ".."; }

/// It need not exist.
fs::path named_file(const pb::TensorProto& proto, const fs::path& model_file) {
  const std::string* location = entry(proto, "location");
  if (location == nullptr || location->empty()) throw Error("its external data has no location");
  const auto outside = [&] {
    return Error(fmt::format("its external data, {}, is outside the model's folder", quote(*location)));
  };
  if (leads_outside(fs::path(*location).lexically_normal())) throw outside();
  const fs::path folder = folder_of(model_file);
  std::error_code error;
  fs::path file = fs::canonical(folder / *location, error);
  if (error) return (folder / *location).lexically_normal();
  if (leads_outside(file.lexically_relative(folder)) &&
      leads_outside(file.lexically_relative(fs::weakly_canonical(fs::absolute(model_file)).parent_path()))) {
    throw outside();
  }
  return file;
}

fs::path data_file(const pb::TensorProto& proto, const fs::path& model_file) {
  fs::path file = named_file(proto, model_file);
  if (std::error_code error; fs::is_regular_file(file, error)) return file;
  const std::string_view hint =
      model_file == model_in_memory ? " from the working folder: give the model as a file, to seek it beside that" : "";
  throw Error(fmt::format("its external data, {}, is missing{}", quote(*entry(proto, "location")), hint));
}

/// The kernel does the copying, so no byte passes through this process. Holes stay holes.
void copy_contents(const fs::path& from, const StagedFile& to) {
  const File source = open_file(from, "rb");
  const File target = open_file(to.temporary(), "wb");
  const int in = fileno(source.get());
  const int out = fileno(target.get());
  if (ftruncate(out, static_cast<off_t>(fs::file_size(from))) != 0) throw failure(to.path(), "write");
  for (off_t at = lseek(in, 0, SEEK_DATA); at >= 0; at = lseek(in, at, SEEK_DATA)) {
    const auto length = static_cast<std::size_t>(lseek(in, at, SEEK_HOLE) - at);
    if (lseek(out, at, SEEK_SET) < 0 || sendfile(out, in, &at, length) <= 0) throw failure(to.path(), "write");
  }
  if (errno != ENXIO) throw failure(from, "read");
}

void copy_range(const DataRange& range, const StagedFile& to, std::uint64_t offset) {
  const File source = open_file(range.file, "rb");
  const File target = open_file(to.temporary(), "r+b");
  const int out = fileno(target.get());
  if (lseek(out, static_cast<off_t>(offset), SEEK_SET) < 0) throw failure(to.path(), "write");
  const auto end = static_cast<off_t>(range.offset + range.length);
  for (auto at = static_cast<off_t>(range.offset); at < end;) {
    if (sendfile(out, fileno(source.get()), &at, static_cast<std::size_t>(end - at)) <= 0)
      throw failure(to.path(), "write");
  }
}

}  // namespace

bool is_external(const pb::TensorProto& proto) { return proto.data_location() == pb::TensorProto::EXTERNAL; }

DataRange locate_data(const pb::TensorProto& proto, const fs::path& model_file) {
  DataRange range{.file = data_file(proto, model_file), .offset = byte_count(proto, "offset")};
  const std::uint64_t size = fs::file_size(range.file);
  range.length = byte_count(proto, "length");
  // As in ONNX Runtime, a length of 0 is no length.
  if (range.length == 0) range.length = size - std::min(size, range.offset);
  if (range.offset > size || range.length > size - range.offset) {
    const bool is_pointer = read_start(range.file, lfs_pointer_start.size()).starts_with(lfs_pointer_start);
    throw Error(fmt::format("its external data, {}, is {}", quote(*entry(proto, "location")),
                            is_pointer ? "a Git LFS pointer: run `git lfs pull`" : "cut short"));
  }
  return range;
}

void read_data(const DataRange& range, std::span<std::byte> into) {
  const File file = open_file(range.file, "rb");
  if (fseeko(file.get(), static_cast<off_t>(range.offset), SEEK_SET) != 0 ||
      std::fread(into.data(), 1, into.size(), file.get()) != into.size()) {
    throw failure(range.file, "read");
  }
}

std::set<fs::path> data_files(const ModelFile& file) {
  std::set<fs::path> files;
  for_each_tensor(*file.model, [&](const pb::TensorProto& tensor) {
    if (is_external(tensor)) files.insert(data_file(tensor, file.path));
  });
  return files;
}

bool has_external_data(const ModelFile& file) {
  bool found = false;
  for_each_tensor(*file.model, [&](const pb::TensorProto& tensor) { found |= is_external(tensor); });
  return found;
}

fs::path resolve_locations(pb::ModelProto& model, const ModelFile& file) {
  fs::path folder;
  for_each_tensor(*file.model, [&](const pb::TensorProto& tensor) {
    if (!is_external(tensor)) return;
    if (folder.empty()) folder = folder_of(file.path);
    const fs::path data = named_file(tensor, file.path);
    while (leads_outside(data.lexically_relative(folder))) folder = folder.parent_path();
  });
  // Session options that hold a file in memory know it by its location as written.
  if (folder.empty() || folder == folder_of(file.path)) return folder;
  for_each_tensor(model, [&](pb::TensorProto& tensor) {
    if (!is_external(tensor)) return;
    const std::string location = named_file(tensor, file.path).lexically_relative(folder).string();
    std::ranges::find(*tensor.mutable_external_data(), "location", &pb::StringStringEntryProto::key)
        ->set_value(location);
  });
  return folder;
}

DataWriter::DataWriter(const ModelFile& from, fs::path to)
    : from_(from), to_(std::move(to)), sources_(data_files(from)) {
  if (sources_.contains(fs::weakly_canonical(fs::absolute(to_))))
    throw Error("the file holds the model's external data");
}

/// The next of `OUT.data`, `OUT.1.data` and so on that holds no data of the input, unless it is to be a copy of that.
const StagedFile& DataWriter::add_file(const fs::path& source) {
  while (true) {
    const std::string name = to_.filename().string() + (number_ == 0 ? "" : fmt::format(".{}", number_)) + ".data";
    ++number_;
    const fs::path held = fs::weakly_canonical(folder_of(to_) / name);
    if (held == source || !sources_.contains(held)) return staged_.emplace_back(folder_of(to_) / name);
  }
}

/// Gives the offset of the room, at the end of the packed file.
std::uint64_t DataWriter::make_room(std::uint64_t length) {
  if (packed_ == nullptr) {
    packed_ = &add_file();
    open_file(packed_->temporary(), "wb");
  }
  const std::uint64_t offset = (packed_bytes_ + page_bytes - 1) / page_bytes * page_bytes;
  packed_bytes_ = offset + length;
  if (truncate(packed_->temporary().c_str(), static_cast<off_t>(packed_bytes_)) != 0)
    throw failure(packed_->path(), "write");
  return offset;
}

void DataWriter::point_to_packed(pb::TensorProto& proto, std::uint64_t offset, std::uint64_t length) const {
  const auto add = [&](const char* key, const std::string& value) {
    pb::StringStringEntryProto& field = *proto.add_external_data();
    field.set_key(key);
    field.set_value(value);
  };
  proto.set_data_location(pb::TensorProto::EXTERNAL);
  proto.clear_external_data();
  add("location", packed_->path().filename().string());
  add("offset", std::to_string(offset));
  add("length", std::to_string(length));
}

void DataWriter::store(const Tensor& tensor, pb::TensorProto& proto) {
  const std::span<const std::byte> bytes = tensor.bytes();
  const std::uint64_t offset = make_room(bytes.size());
  const File file = open_file(packed_->temporary(), "r+b");
  if (fseeko(file.get(), static_cast<off_t>(offset), SEEK_SET) != 0 ||
      std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() || std::fflush(file.get()) != 0) {
    throw failure(packed_->path(), "write");
  }
  proto.set_data_type(code_of(tensor.dtype()));
  proto.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
  point_to_packed(proto, offset, bytes.size());
  stored_.insert(&proto);
}

void DataWriter::carry_over(pb::ModelProto& model) {
  const bool stays = folder_of(from_.path) == folder_of(to_);
  std::map<fs::path, const StagedFile*> copies;
  std::map<DataRange, std::uint64_t> offsets;  // tied weights share a range
  for_each_tensor(model, [&](pb::TensorProto& tensor) {
    if (!is_external(tensor) || stored_.contains(&tensor)) return;
    const fs::path file = data_file(tensor, from_.path);
    // A link that leaves the folder loads only beside a model that is such a link too.
    if (stays && !leads_outside(file.lexically_relative(folder_of(to_)))) return;
    if (packed_ != nullptr) {
      const DataRange range = locate_data(tensor, from_.path);
      const auto [offset, is_new] = offsets.try_emplace(range);
      if (is_new) copy_range(range, *packed_, offset->second = make_room(range.length));
      point_to_packed(tensor, offset->second, range.length);
      return;
    }
    const auto [copy, is_new] = copies.try_emplace(file);
    if (is_new) copy_contents(file, *(copy->second = &add_file(file)));
    for (pb::StringStringEntryProto& field : *tensor.mutable_external_data()) {
      if (field.key() == "location") field.set_value(copy->second->path().filename().string());
    }
  });
}

void DataWriter::commit() const {
  for (const StagedFile& file : staged_) file.commit();
}

}  // namespace fusible::onnx
