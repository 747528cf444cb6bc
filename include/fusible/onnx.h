#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusible/context.h"
#include "fusible/graph.h"

// ONNX models and tensor files. Each function throws `Error` with the file's name and the cause.
namespace fusible {

/// What a model holds besides its graph: metadata, opsets, stored tensors and the nodes as they were written.
struct OnnxOrigin;

/// A loaded model. It converts to its graph, so `rewrite` and `find_matches` take it as it is.
struct OnnxModel {
  Graph graph;
  /// Null for a graph that did not come from ONNX.
  std::shared_ptr<const OnnxOrigin> origin;

  operator const Graph&() const { return graph; }  // NOLINT(*-explicit-*)
};

enum class OnnxFormat : std::uint8_t { binary, text };

/// Reads `.onnxtxt` as text and any other file as binary. Weights in external data are not read.
OnnxModel load_onnx(const Context& context, const std::filesystem::path& file);
/// `file` names the model in errors, and external data is sought beside it.
OnnxModel parse_onnx(const Context& context, std::string_view bytes, OnnxFormat format = OnnxFormat::binary,
                     const std::filesystem::path& file = "<model>");

/// The graph is the loaded one or a rewrite of it: `save_onnx({result.graph, model.origin}, file)`.
/// The write is atomic, and external data is copied to the file's folder.
void save_onnx(const OnnxModel& model, const std::filesystem::path& file);
/// The files that hold the model's external data.
std::vector<std::filesystem::path> external_data_files(const OnnxModel& model);
/// External data keeps the locations that it had.
std::string serialize_onnx(const OnnxModel& model, OnnxFormat format = OnnxFormat::binary);

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// The tensors of a `.safetensors` file, or of the files `STEM_0.pb`, `STEM_1.pb`... of a folder, in order.
/// Those of a folder may have no name.
std::vector<NamedTensor> load_tensors(const std::filesystem::path& path, std::string_view stem = "input");
/// Writes a `.safetensors` file, or else makes a folder.
void save_tensors(std::span<const NamedTensor> tensors, const std::filesystem::path& path,
                  std::string_view stem = "output");

/// One tensor for each input of the graph, in order: by name, else by position, else the input's default.
std::vector<Tensor> load_inputs(const Graph& graph, const std::filesystem::path& path);

}  // namespace fusible
