#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernel/backend.h"

namespace fusible::runtime {

inline constexpr int oldest_folder_format = 3;
inline constexpr int folder_format = 4;

/// `NAME.json` in a folder of kernels. Sizes are `.fuse` text.
struct Metadata {
  struct Buffer {
    std::string role;
    std::string type;
    int alignment = 1;
    std::optional<std::size_t> in_place_of;
  };
  /// See `kernel::TensorMap`.
  struct Map {
    std::size_t buffer = 0;
    int element_bytes = 0;
    int box = 0;
    std::string inner;
    std::string outer;
    std::string stride;
    std::string origins;
  };
  struct Launch {
    std::string entry;
    std::string blocks;
    int threads = 1;
    int cluster = 1;  // blocks
    bool is_persistent = false;
    bool is_copy = false;              // see `kernel::Kernel`
    std::string schedule;              // for people to read
    std::vector<std::size_t> buffers;  // whose addresses it takes, before the arguments
    std::vector<std::string> arguments;
    std::vector<Map> maps;
    int dynamic_shared_bytes = 0;
    kernel::Usage usage;
  };

  int format = folder_format;  // that it was read from
  std::string name;
  std::string rule;
  std::string target;
  std::string compiler;
  bool exact = false;
  std::size_t uses = 1;
  std::map<std::string, std::string> digests;  // of each stage's file, by extension
  std::string resumed_from;                    // an extension, if the binary came from an edited stage
  std::vector<Buffer> buffers;
  std::vector<std::string> assumed_zero;
  std::vector<Launch> launches;
};

/// `MODEL.fusible_graph` in a folder of kernels.
struct GraphDescription {
  /// A tensor in `MODEL.fusible_weights`, dense and row-major.
  struct Stored {
    std::uint64_t offset = 0;
    std::vector<std::int64_t> shape;
  };
  struct Weight {
    std::size_t in_model = 0;  // its place among the model's
    std::optional<Stored> stored;
  };

  std::string target;
  std::string model;                 // the `structure_digest` of the graph before rewriting; it may be empty
  std::vector<std::string> kernels;  // for each region, in order
  std::vector<Weight> weights;       // for each default of an input and then each weight, in order
  std::uint64_t weight_bytes = 0;
  std::string text;  // the graph, as `to_text` writes it
};

/// Both are written in the newest format.
std::string to_json(const Metadata& metadata);
std::string to_json(const GraphDescription& description);
/// Each throws `Error`, naming the file.
Metadata read_metadata(const std::filesystem::path& file);
GraphDescription read_graph_description(const std::filesystem::path& file);

/// Whether the text is JSON with a launch in it, as the metadata of a region's kernel is in every format.
bool lists_launches(std::string_view text);

}  // namespace fusible::runtime
