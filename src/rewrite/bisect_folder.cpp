#include "rewrite/bisect_folder.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "rewrite/pipeline.h"
#include "support/files.h"
#include "support/hash.h"

namespace fusible {
namespace {

constexpr const char* limits_file = "limits.json";
constexpr const char* record_extension = ".graph";

/// Identifies a graph across runs and ranks. String attributes may hold a device or an address, and so are left out. In
/// a graph with collectives all attributes are, since they may depend on the rank, and ranks that applied different
/// matches would deadlock.
std::string graph_key(const Graph& graph, const Report& unlimited) {
  std::string text;
  for (const GraphInput& input : graph.inputs()) text += to_string(graph.type(input.value)) + "\n";
  for (const NodeId id : graph.nodes()) {
    text += fmt::format("\n{} {}", to_string(graph[id].primitive), graph[id].op);
    for (const auto& [name, datum] : graph[id].attributes) {
      if (!unlimited.per_rank && datum.get_if<std::string>() == nullptr) text += " " + to_string(datum);
    }
  }
  for (const Report::Applied& match : unlimited.matches)
    text += fmt::format("\n{} {}", match.rule, fmt::join(match.nodes, " "));
  return digest(text);
}

nlohmann::json culprit_json(const Culprit& culprit) {
  return {{"rule", culprit.match.rule},
          {"fuses", culprit.match.action == Action::fuse},
          {"pass", culprit.match.pass},
          {"nodes", culprit.match.nodes},
          {"rule_location", culprit.rule_location},
          {"model_location", culprit.model_location},
          {"text", culprit.text},
          {"fires", culprit.fires}};
}

Culprit culprit_from(const nlohmann::json& json) {
  const Action action = json.at("fuses").get<bool>() ? Action::fuse : Action::rewrite;
  return {{json.at("rule"), action, json.at("pass"), json.at("nodes").get<std::vector<std::string>>()},
          json.at("rule_location"),
          json.at("model_location"),
          json.at("text"),
          json.at("fires")};
}

}  // namespace

std::filesystem::path bisect_folder() {
  const char* folder = std::getenv(bisect_variable);
  return folder != nullptr ? folder : "";
}

void write_match_limits(const std::filesystem::path& folder, const MatchLimits& limits) {
  write_file(folder / limits_file, nlohmann::json(limits).dump());
}

std::vector<RewrittenGraph> read_rewritten_graphs(const std::filesystem::path& folder) {
  std::map<std::pair<std::int64_t, std::string>, RewrittenGraph> by_time;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::filesystem::path& file = entry.path();
    if (file.extension() != record_extension) continue;
    const auto json = nlohmann::json::parse(read_file(file));
    RewrittenGraph& graph = by_time[{json.at("time").get<std::int64_t>(), file.stem()}];
    graph = {file.stem(), json.at("matches")};
    if (json.contains("last")) graph.last = culprit_from(json.at("last"));
  }
  std::vector<RewrittenGraph> graphs;
  for (auto& [time, graph] : by_time) graphs.push_back(std::move(graph));
  return graphs;
}

std::size_t join_bisection(const std::filesystem::path& folder, const Graph& graph, const RuleSet& rules,
                           RewriteOptions options) {
  if (!std::filesystem::is_directory(folder)) {
    throw Error(
        fmt::format("{}: there is no folder {}: the process has outlived its run of the bisection, or does "
                    "not share TMPDIR with it",
                    bisect_variable, folder.string()));
  }
  options.observer = nullptr;
  options.list_edits = false;
  const Report unlimited = run_pipeline(graph, rules, options).report;
  const std::string key = graph_key(graph, unlimited);
  std::size_t matches = unlimited.matches.size();
  if (std::filesystem::exists(folder / limits_file))
    matches = std::min(matches, nlohmann::json::parse(read_file(folder / limits_file)).value(key, std::size_t{0}));

  const std::filesystem::path record = folder / (key + record_extension);
  if (std::filesystem::exists(record)) return matches;
  nlohmann::json json{{"time", std::chrono::system_clock::now().time_since_epoch().count()}, {"matches", matches}};
  if (matches > 0) json["last"] = culprit_json(isolate_match(graph, rules, options, matches).culprit);
  write_file(record, json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  return matches;
}

}  // namespace fusible
