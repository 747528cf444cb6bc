#include <climits>
#include <memory>
#include <optional>

#include <fmt/format.h>

#include "fusible/onnx.h"
#include "onnx/about_file.h"
#include "onnx/export.h"
#include "onnx/external_data.h"
#include "onnx/import.h"
#include "onnx/origin.h"
#include "onnx/runtime_weights.h"
#include "onnx/text_format.h"
#include "support/files.h"

namespace fusible {
namespace {

/// Protobuf's limit. Larger models keep their weights in external data.
constexpr std::size_t max_file_bytes = INT_MAX;

OnnxFormat format_of(const std::filesystem::path& file) {
  return extension_of(file) == ".onnxtxt" ? OnnxFormat::text : OnnxFormat::binary;
}

void refuse_stand_ins(std::string_view bytes) {
  const std::size_t start = bytes.find_first_not_of(" \t\r\n");
  if (start == std::string_view::npos) throw Error("the file is empty");
  bytes.remove_prefix(start);
  if (bytes.starts_with(onnx::lfs_pointer_start)) {
    throw Error("this is a Git LFS pointer, not a model: run `git lfs pull`");
  }
  if (bytes.starts_with("<!") || bytes.starts_with("<html") || bytes.starts_with("<HTML")) {
    throw Error("this is an HTML page, not a model: download the raw file");
  }
}

void parse(std::string_view bytes, OnnxFormat format, ::onnx::ModelProto& into) {
  refuse_stand_ins(bytes);
  if (format == OnnxFormat::text) {
    onnx::parse_text(bytes, into);
  } else if (bytes.size() > max_file_bytes || !into.ParseFromString(bytes)) {
    throw Error("not an ONNX model, or one that is cut short or damaged");
  }
  if (!into.has_graph()) throw Error("not an ONNX model, or one that is cut short: it has no graph");
}

std::string serialize(::onnx::ModelProto& proto, OnnxFormat format) {
  if (format == OnnxFormat::text) return onnx::print_text(proto);
  if (proto.ByteSizeLong() > max_file_bytes) throw Error("the model is over 2 GiB, which is the limit of a file");
  return proto.SerializeAsString();
}

std::string read_model_file(const std::filesystem::path& file) {
  if (std::error_code error; std::filesystem::file_size(file, error) > max_file_bytes && !error) {
    throw Error(fmt::format("{}: an ONNX file has at most 2 GiB: larger weights go in external data", file.string()));
  }
  return read_file(file);
}

std::shared_ptr<onnx::ModelFile> parsed(std::string_view bytes, OnnxFormat format, const std::filesystem::path& path) {
  auto file = std::make_shared<onnx::ModelFile>();
  file->path = path;
  parse(bytes, format, *file->model);
  return file;
}

}  // namespace

OnnxModel onnx::load_model(const RuleSet& rules, const std::filesystem::path& file) {
  return parse_model(rules, read_model_file(file), format_of(file), file);
}

OnnxModel onnx::parse_model(const RuleSet& rules, std::string_view bytes, OnnxFormat format,
                            const std::filesystem::path& file) {
  return about(file, [&] { return import_model(parsed(bytes, format, file), rules); });
}

OnnxModel onnx::load_for_runtime(const RuleSet& rules, const std::filesystem::path& file,
                                 std::optional<std::string_view> bytes, const ProbeLoader& load_probe) {
  const std::string read = bytes ? "" : read_model_file(file);
  return about(file, [&] {
    const std::shared_ptr<ModelFile> model = parsed(bytes.value_or(read), format_of(file), file);
    adopt_runtime_weights(*model, load_probe);
    return import_model(model, rules);
  });
}

OnnxModel load_onnx(const Context& context, const std::filesystem::path& file) {
  return onnx::load_model(context.rules(), file);
}

OnnxModel parse_onnx(const Context& context, std::string_view bytes, OnnxFormat format,
                     const std::filesystem::path& file) {
  return onnx::parse_model(context.rules(), bytes, format, file);
}

void save_onnx(const OnnxModel& model, const std::filesystem::path& file) {
  std::optional<onnx::DataWriter> data;
  const std::string bytes = onnx::about(file, [&] {
    if (model.origin && !is_stream(file)) data.emplace(*model.origin->file, file);
    const onnx::ModelFile saved;
    onnx::export_model(model, *saved.model, data ? &*data : nullptr);
    if (data) data->carry_over(*saved.model);
    return serialize(*saved.model, format_of(file));
  });
  // The old model must not be left with the new data.
  const StagedFile staged(file, bytes);
  if (data) data->commit();
  staged.commit();
}

std::vector<std::filesystem::path> external_data_files(const OnnxModel& model) {
  if (!model.origin) return {};
  const onnx::ModelFile& file = *model.origin->file;
  const std::set<std::filesystem::path> files = onnx::about(file.path, [&] { return onnx::data_files(file); });
  return {files.begin(), files.end()};
}

onnx::ModelInMemory onnx::serialize_for_runtime(const OnnxModel& model) {
  const ModelFile saved;
  export_model(model, *saved.model);
  keep_runtime_weights(model, *saved.model);
  const ModelFile& file = model.origin ? *model.origin->file : saved;
  std::filesystem::path folder = about(file.path, [&] { return resolve_locations(*saved.model, file); });
  return {serialize(*saved.model, OnnxFormat::binary), std::move(folder)};
}

std::string serialize_onnx(const OnnxModel& model, OnnxFormat format) {
  const onnx::ModelFile saved;
  onnx::export_model(model, *saved.model);
  return serialize(*saved.model, format);
}

}  // namespace fusible
