#include "runtime/interface.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "lang/graph_scope.h"
#include "runtime/subgraph.h"
#include "support/text.h"

namespace fusible::runtime {
namespace {

using Role = kernel::Buffer::Role;

constexpr std::array role_names{"input", "output", "scratch"};

Metadata::Launch describe_launch(const kernel::Kernel& kernel, std::string entry) {
  Metadata::Launch launch{.entry = std::move(entry),
                          .blocks = to_string(kernel.blocks),
                          .threads = kernel.threads,
                          .cluster = kernel.cluster,
                          .is_persistent = kernel.is_persistent,
                          .is_copy = kernel.is_copy,
                          .schedule = kernel.schedule};
  for (const kernel::Parameter& parameter : kernel.parameters) launch.buffers.push_back(parameter.buffer);
  for (const Size& size : kernel.arguments) launch.arguments.push_back(to_string(size));
  launch.dynamic_shared_bytes = kernel.dynamic_shared_bytes;
  for (const kernel::TensorMap& map : kernel.maps) {
    launch.maps.push_back({launch.buffers[map.parameter], map.element_bytes, map.box, to_string(map.inner),
                           to_string(map.outer), to_string(map.stride), to_string(map.origins)});
  }
  return launch;
}

/// Reads sizes, which are in the stored region's symbols, as those of the region that the kernel is to run.
struct SizeReader {
  const Renaming& renaming;
  const SizeFacts& facts;

  [[nodiscard]] Size translate(const Size& size) const { return facts.simplify(size.substitute(renaming)); }
  Size operator()(const std::string& text) const { return translate(parse_size(text)); }
};

std::vector<kernel::Buffer> read_buffers(const StoredKernel& stored, const Graph& region, const SizeReader& size) {
  std::vector<kernel::Buffer> buffers;
  std::vector<ValueId> described;  // in the stored region
  for (const GraphInput& input : region.inputs()) buffers.push_back({Role::input, region.type(input.value)});
  for (const GraphOutput& output : region.outputs()) {
    buffers.push_back({Role::output, {region.type(output.value).dtype, region.type(output.value).shape}});
  }
  for (const GraphInput& input : stored.region.inputs()) described.push_back(input.value);
  for (const GraphOutput& output : stored.region.outputs()) described.push_back(output.value);
  if (stored.metadata.buffers.size() < buffers.size()) throw Error("it has fewer buffers than its region");
  for (std::size_t index = 0; index < stored.metadata.buffers.size(); ++index) {
    const Metadata::Buffer& stated = stored.metadata.buffers[index];
    const TensorType type = parse_type(stated.type);
    const TensorType& expected = index < described.size() ? stored.region.type(described[index]) : type;
    if (!type.is_known() || type.dtype != expected.dtype || type.shape != expected.shape ||
        !std::has_single_bit(static_cast<unsigned>(stated.alignment)) || stated.in_place_of >= region.inputs().size()) {
      throw Error(fmt::format("buffer {} is not valid", index));
    }
    if (index == buffers.size()) {
      Shape shape;
      for (const Size& extent : type.dims()) shape.push_back(size.translate(extent));
      buffers.push_back({Role::scratch, {type.dtype, std::move(shape)}});
    }
    buffers[index].alignment = stated.alignment;
    buffers[index].in_place_of = stated.in_place_of;
  }
  return buffers;
}

kernel::Kernel read_launch(const Metadata::Launch& launch, std::size_t buffer_count, const SizeReader& size) {
  const auto invalid = [&] { return Error(fmt::format("the launch of {} is not valid", printable(launch.entry))); };
  if (launch.threads < 1 || launch.cluster < 1 || launch.dynamic_shared_bytes < 0) throw invalid();
  if (launch.is_copy && launch.buffers.size() != 2) throw invalid();
  kernel::Kernel kernel{.blocks = size(launch.blocks),
                        .threads = launch.threads,
                        .cluster = launch.cluster,
                        .is_copy = launch.is_copy,
                        .is_persistent = launch.is_persistent};
  for (const std::size_t buffer : launch.buffers) {
    if (buffer >= buffer_count) throw invalid();
    kernel.parameters.push_back({.buffer = buffer});
  }
  for (const std::string& argument : launch.arguments) kernel.arguments.push_back(size(argument));
  kernel.dynamic_shared_bytes = launch.dynamic_shared_bytes;
  for (const Metadata::Map& map : launch.maps) {
    const auto parameter = std::ranges::find(launch.buffers, map.buffer);
    if (parameter == launch.buffers.end()) throw invalid();
    kernel.maps.push_back({static_cast<std::size_t>(parameter - launch.buffers.begin()), map.element_bytes, map.box,
                           size(map.inner), size(map.outer), size(map.stride), size(map.origins)});
  }
  return kernel;
}

}  // namespace

void describe_interface(const kernel::Program& program, Metadata& metadata) {
  for (const kernel::Buffer& buffer : program.buffers) {
    metadata.buffers.push_back({role_names.at(static_cast<std::size_t>(buffer.role)), to_string(buffer.type),
                                buffer.alignment, buffer.in_place_of});
  }
  for (const Size& size : program.assumed_zero) metadata.assumed_zero.push_back(to_string(size));
  for (const kernel::Kernel& kernel : program.kernels) {
    metadata.launches.push_back(describe_launch(kernel, kernel::entry_name(metadata.name, metadata.launches.size())));
  }
}

kernel::Program read_interface(const StoredKernel& stored, const Graph& region) {
  const std::optional<Renaming> renaming = SubgraphMatcher(stored.region, region).match_whole();
  if (!renaming) throw Error(fmt::format("{}.fuse is not the region that it should run", stored.name));
  const SizeReader size{*renaming, region.facts};
  kernel::Program program{.buffers = read_buffers(stored, region, size)};
  for (const std::string& zero : stored.metadata.assumed_zero) program.assumed_zero.push_back(size(zero));
  for (const Metadata::Launch& launch : stored.metadata.launches) {
    program.kernels.push_back(read_launch(launch, program.buffers.size(), size));
  }
  return program;
}

}  // namespace fusible::runtime
