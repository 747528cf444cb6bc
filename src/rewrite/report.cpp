#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include "fusible/rewrite.h"

namespace fusible {

int Report::count(std::string_view rule) const {
  return static_cast<int>(std::ranges::count(matches, rule, &Applied::rule));
}

std::string to_json(const Report& report) {
  using Json = nlohmann::ordered_json;
  Json json{{"format", 1}, {"matches", Json::array()}, {"declined", Json::array()}, {"passes", Json::array()}};
  const auto times = [](const std::optional<Report::Microseconds>& time) {
    const auto rounded = [](double microseconds) { return std::round(microseconds * 100) / 100; };
    return time ? Json{{"with", rounded(time->with)},
                       {"without", rounded(time->without)},
                       {"measured", time->is_measured}}
                : Json();
  };
  for (const Report::Applied& match : report.matches) {
    json["matches"].push_back({{"rule", match.rule},
                               {"action", match.action == Action::fuse ? "fuse" : "rewrite"},
                               {"pass", match.pass},
                               {"nodes", match.nodes},
                               {"uses", match.uses},
                               {"microseconds", times(match.microseconds)}});
  }
  for (const Report::Declined& match : report.declined) {
    json["declined"].push_back({{"rule", match.rule},
                                {"nodes", match.nodes},
                                {"reason", match.reason},
                                {"microseconds", times(match.microseconds)}});
  }
  for (const Report::Pass& pass : report.passes) {
    json["passes"].push_back({{"name", pass.name},
                              {"enabled", pass.enabled},
                              {"rounds", pass.rounds},
                              {"matches", pass.matches},
                              {"seconds", pass.seconds}});
  }
  if (report.per_rank) {
    const auto bytes = [](const Size& size) {
      return size.is_constant() ? Json(size.offset()) : Json(to_string(size));
    };
    const auto load = [&](const Report::Load& it) {
      return Json{{"bytes_sent", bytes(it.bytes_sent)}, {"bytes_normalized", bytes(it.bytes_normalized)}};
    };
    json["per_rank"] = {{"before", load(report.per_rank->before)}, {"after", load(report.per_rank->after)}};
  }
  json["fingerprint"] = report.fingerprint;
  const Report::Seconds& seconds = report.seconds;
  json["seconds"] = {
      {"rules", seconds.rules}, {"load", seconds.load}, {"rewrite", seconds.rewrite}, {"save", seconds.save}};
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace fusible
