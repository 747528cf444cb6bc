#include "runtime/json.h"

#include <algorithm>
#include <sstream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "support/files.h"

namespace fusible {
namespace runtime {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Metadata::Map, buffer, element_bytes, box, inner, outer, stride, origins)
}  // namespace runtime

namespace {

using Json = nlohmann::ordered_json;
using runtime::GraphDescription;
using runtime::Metadata;

constexpr int format = 1;  // of the survey and the benchmark

std::string dump(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

Json json_of(const DeviceInfo& device) {
  return {{"vendor", device.vendor},
          {"index", device.index},
          {"name", device.name},
          {"arch", device.arch},
          {"target", device.target},
          {"wave_size", device.wave_size},
          {"processors", device.processors},
          {"shared_bytes", device.shared_bytes},
          {"cache_bytes", device.cache_bytes},
          {"total_bytes", device.total_bytes},
          {"free_bytes", device.free_bytes}};
}

Json json_of(const Component& component) {
  return {{"name", component.name}, {"version", component.version}, {"problem", component.problem}};
}

Json json_of(const std::vector<LaunchExplanation>& launches) {
  Json array = Json::array();
  for (const LaunchExplanation& launch : launches) {
    array.push_back({{"schedule", launch.schedule},
                     {"materialised", launch.materialised},
                     {"blocks", launch.blocks},
                     {"threads", launch.threads},
                     {"bytes", launch.bytes},
                     {"estimated_microseconds", launch.microseconds}});
  }
  return array;
}

Json json_of(const KernelExplanation& kernel) {
  return {{"name", kernel.name},
          {"uses", kernel.uses},
          {"bytes", kernel.bytes},
          {"estimated_copy_microseconds", kernel.copy_microseconds},
          {"launches", json_of(kernel.launches)}};
}

Json json_of(const KernelTiming& kernel) {
  return {{"name", kernel.name},
          {"uses", kernel.uses},
          {"bytes", kernel.bytes},
          {"microseconds", kernel.microseconds},
          {"copy_microseconds", kernel.copy_microseconds},
          {"launches", json_of(kernel.launches)}};
}

Json json_of(const Metadata::Buffer& buffer) {
  Json json{{"role", buffer.role}, {"type", buffer.type}, {"alignment", buffer.alignment}};
  if (buffer.in_place_of) json["in_place_of"] = *buffer.in_place_of;
  return json;
}

Json json_of(const Metadata::Launch& launch) {
  return {{"entry", launch.entry},
          {"blocks", launch.blocks},
          {"threads", launch.threads},
          {"cluster", launch.cluster},
          {"persistent", launch.is_persistent},
          {"copy", launch.is_copy},
          {"schedule", launch.schedule},
          {"buffers", launch.buffers},
          {"arguments", launch.arguments},
          {"maps", launch.maps},
          {"registers", launch.usage.registers},
          {"shared_bytes", launch.usage.shared_bytes},
          {"dynamic_shared_bytes", launch.dynamic_shared_bytes},
          {"spilled_bytes", launch.usage.spilled_bytes}};
}

Json json_of(const GraphDescription::Weight& weight) {
  Json json{{"in_model", weight.in_model}};
  if (weight.stored) json.update({{"offset", weight.stored->offset}, {"shape", weight.stored->shape}});
  return json;
}

template <class Item>
Json json_of(const std::vector<Item>& items) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(json_of(item));
  return array;
}

/// Format 3 has no mark for the copy that an update in place starts with. It is the launch that has two buffers, of
/// which one may be updated in place: nothing else reads such an input.
bool is_copy_in_format_3(const Metadata& metadata, const std::vector<std::size_t>& buffers) {
  return buffers.size() == 2 && std::ranges::any_of(buffers, [&](std::size_t buffer) {
           return std::ranges::count(metadata.buffers, buffer, &Metadata::Buffer::in_place_of) > 0;
         });
}

Metadata metadata_of(const Json& json) {
  Metadata metadata{.format = json.at("format"),
                    .name = json.at("name"),
                    .rule = json.at("rule"),
                    .target = json.at("target"),
                    .compiler = json.at("compiler"),
                    .exact = json.at("exact"),
                    .uses = json.at("uses"),
                    .digests = json.at("digests"),
                    .resumed_from = json.at("resumed_from"),
                    .assumed_zero = json.at("assumed_zero")};
  for (const Json& buffer : json.at("buffers")) {
    metadata.buffers.push_back({buffer.at("role"), buffer.at("type"), buffer.at("alignment")});
    if (buffer.contains("in_place_of"))
      metadata.buffers.back().in_place_of = buffer.at("in_place_of").get<std::size_t>();
  }
  for (const Json& launch : json.at("launches")) {
    metadata.launches.push_back({.entry = launch.at("entry"),
                                 .blocks = launch.at("blocks"),
                                 .threads = launch.at("threads"),
                                 .cluster = launch.at("cluster"),
                                 .is_persistent = launch.at("persistent"),
                                 .is_copy = metadata.format == 3 ? is_copy_in_format_3(metadata, launch.at("buffers"))
                                                                 : launch.at("copy").get<bool>(),
                                 .schedule = launch.value("schedule", ""),
                                 .buffers = launch.at("buffers"),
                                 .arguments = launch.at("arguments"),
                                 .maps = launch.at("maps"),
                                 .dynamic_shared_bytes = launch.value("dynamic_shared_bytes", 0)});
  }
  return metadata;
}

GraphDescription graph_description_of(const Json& json) {
  GraphDescription description{.target = json.at("target"),
                               .model = json.at("model"),
                               .kernels = json.at("kernels"),
                               .weight_bytes = json.at("weight_bytes")};
  for (const Json& weight : json.at("weights")) {
    description.weights.push_back({.in_model = weight.at("in_model")});
    if (weight.contains("offset")) {
      description.weights.back().stored = {.offset = weight.at("offset"), .shape = weight.at("shape")};
    }
  }
  for (const Json& line : json.at("graph")) description.text += line.get<std::string>() + "\n";
  return description;
}

template <class Convert>
auto read_folder_file(const std::filesystem::path& file, std::string_view kind, Convert convert) {
  try {
    const Json json = Json::parse(read_file(file));
    const Json& stated = json.at("format");
    if (stated >= runtime::oldest_folder_format && stated <= runtime::folder_format) return convert(json);
    throw Error(fmt::format("{}: its format is {}, and this version reads {} to {}; compile the model again",
                            file.string(), stated.dump(), runtime::oldest_folder_format, runtime::folder_format));
  } catch (const Json::exception& error) {
    throw Error(fmt::format("{}: it is no {}: {}", file.string(), kind, error.what()));
  }
}

}  // namespace

std::string to_json(const DeviceSurvey& survey) {
  return dump({{"format", format},
               {"default_target", survey.default_target},
               {"devices", json_of(survey.devices)},
               {"components", json_of(survey.components)}});
}

std::string to_json(const KernelsExplanation& explanation) {
  return dump({{"format", format},
               {"target", explanation.target},
               {"sizes", explanation.sizes},
               {"kernels", json_of(explanation.kernels)}});
}

std::string to_json(const Benchmark& benchmark) {
  return dump({{"format", format},
               {"device", json_of(benchmark.device)},
               {"sizes", benchmark.sizes},
               {"kernels", json_of(benchmark.kernels)}});
}

std::string runtime::to_json(const Metadata& metadata) {
  return dump({{"format", folder_format},
               {"name", metadata.name},
               {"rule", metadata.rule},
               {"target", metadata.target},
               {"compiler", metadata.compiler},
               {"exact", metadata.exact},
               {"uses", metadata.uses},
               {"digests", metadata.digests},
               {"resumed_from", metadata.resumed_from},
               {"buffers", json_of(metadata.buffers)},
               {"assumed_zero", metadata.assumed_zero},
               {"launches", json_of(metadata.launches)}});
}

std::string runtime::to_json(const GraphDescription& description) {
  Json lines = Json::array();
  std::istringstream text(description.text);
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  return dump({{"format", folder_format},
               {"target", description.target},
               {"model", description.model},
               {"graph", lines},
               {"kernels", description.kernels},
               {"weight_bytes", description.weight_bytes},
               {"weights", json_of(description.weights)}});
}

Metadata runtime::read_metadata(const std::filesystem::path& file) {
  return read_folder_file(file, "kernel's metadata", metadata_of);
}

GraphDescription runtime::read_graph_description(const std::filesystem::path& file) {
  return read_folder_file(file, "stored graph", graph_description_of);
}

bool runtime::lists_launches(std::string_view text) {
  const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return json.contains("digests") && json.contains("launches") && !json.at("launches").empty();
}

}  // namespace fusible
