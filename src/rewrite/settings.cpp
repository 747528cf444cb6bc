#include "rewrite/settings.h"

#include <algorithm>

#include <fmt/format.h>

#include "support/text.h"

namespace fusible {
namespace {

/// The position of the name among those known.
std::size_t find_name(std::string_view kind, std::string_view name, const std::vector<std::string>& known) {
  const auto found = std::ranges::find(known, name);
  if (found != known.end()) return static_cast<std::size_t>(found - known.begin());
  throw Error(fmt::format("there is no {} '{}'{}", kind, printable(name), did_you_mean(name, known)));
}

template <class Named>
std::vector<std::string> names_of(const std::vector<Named>& items) {
  std::vector<std::string> names;
  names.reserve(items.size());
  for (const Named& item : items) names.push_back(item.name);
  return names;
}

std::string_view kind_of(const Datum& datum) {
  if (datum.get_if<Size>() != nullptr || datum.get_if<double>() != nullptr) return "a number";
  if (datum.get_if<bool>() != nullptr) return "true or false";
  if (datum.get_if<DType>() != nullptr) return "a type";
  return datum.get_if<std::string>() != nullptr ? "a string" : "a list";
}

}  // namespace

Attributes option_values(const Program& program, const RewriteOptions& options) {
  Attributes values = options.options;
  for (const auto& [name, value] : options.options) {
    std::vector<std::string> declared;
    for (const auto& option : program.options) declared.push_back(option.first);
    find_name("option", name, declared);
    const Datum& fallback = program.options.at(name).fallback;
    if (fallback.get_if<bool>() != nullptr && (value == Datum(0) || value == Datum(1))) {
      values.set(name, value.boolean());
    } else if (!fallback.is_none() && !value.is_none() && kind_of(value) != kind_of(fallback)) {
      throw Error(fmt::format("option '{}' takes {}, not {}", name, kind_of(fallback), to_string(value)));
    }
  }
  const std::string& arch = options.target;
  values.set("target.arch", arch);
  values.set("target.vendor", arch.starts_with("sm_") ? "nvidia" : arch.starts_with("gfx") ? "amd" : "cpu");
  return values;
}

std::span<const Pass> chosen_passes(const Program& program, const RewriteOptions& options) {
  if (options.pipeline.empty())
    return program.pipelines.empty() ? std::span<const Pass>() : program.pipelines[0].passes;
  return program.pipelines[find_name("pipeline", options.pipeline, names_of(program.pipelines))].passes;
}

void check_disabled(const Program& program, const RewriteOptions& options) {
  if (options.disabled.empty()) return;
  std::vector<std::string> known = names_of(program.rules);
  for (const Pipeline& pipeline : program.pipelines) {
    for (const Pass& pass : pipeline.passes) known.push_back(pass.name);
  }
  for (const std::string& name : options.disabled) find_name("pass or rule", name, known);
}

RuleId rule_named(const Program& program, std::string_view name) {
  return {static_cast<std::uint32_t>(find_name("rule", name, names_of(program.rules)))};
}

}  // namespace fusible
