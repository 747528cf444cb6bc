#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "explain/chains.h"
#include "explain/rule_writer.h"
#include "fusible/explain.h"
#include "match/signature.h"
#include "rewrite/change.h"
#include "rewrite/pipeline.h"
#include "rewrite/reload.h"
#include "support/groups.h"
#include "support/text.h"

namespace fusible {
namespace {

/// Below every standard rule, so that a suggestion takes only what is left over.
constexpr int suggested_priority = -10;

struct AlikeChains {
  std::vector<const UnfusedChain*> chains;
  double bytes_saved = 0;
};

/// Chains are alike if they make the same rule. The greatest saving comes first.
std::vector<AlikeChains> group_chains(const Program& program, const Graph& graph,
                                      const std::vector<UnfusedChain>& chains) {
  const auto rule_for = [&](const UnfusedChain& chain) {
    return write_rule(program, subgraph_of(graph, chain.nodes), {.keeps_names = false});
  };
  std::vector<AlikeChains> groups;
  for (auto& alike : grouped_by(chains, rule_for)) {
    AlikeChains& group = groups.emplace_back(std::move(alike));
    for (const UnfusedChain* chain : group.chains) group.bytes_saved += chain->bytes_saved;
  }
  std::ranges::stable_sort(groups, std::greater(), &AlikeChains::bytes_saved);
  return groups;
}

/// After its first few operators: `exp_sum_div`.
std::string chain_name(const Graph& graph, const UnfusedChain& chain) {
  constexpr std::size_t most_words = 3;
  std::vector<std::string_view> words;
  for (const NodeId node : chain.nodes) {
    const Primitive primitive = graph[node].primitive;
    if ((bit(primitive) & skippable) != 0 || contains(words, to_string(primitive))) continue;
    if (words.size() < most_words) words.push_back(to_string(primitive));
  }
  return fmt::format("{}_chain", words.empty() ? "view" : fmt::to_string(fmt::join(words, "_")));
}

std::string bytes_text(double bytes) {
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB"};
  std::string text = fmt::format("{:.0f} bytes", bytes);
  for (const char* unit : units) {
    if ((bytes /= 1024) >= 1) text = fmt::format("{:.1f} {}", bytes, unit);
  }
  return text;
}

}  // namespace

Suggestions suggest(const Graph& graph, const RuleSet& rules, const RewriteOptions& options, std::size_t limit) {
  Suggestions suggestions;
  const Graph left = run_pipeline(graph, rules, options).graph;
  const std::vector<UnfusedChain> chains = unfused_chains(left, suggestions.assumed);
  RuleSet so_far = rules;
  for (const AlikeChains& group : group_chains(rules.program(), left, chains)) {
    if (limit != 0 && suggestions.chains.size() == limit) break;
    const UnfusedChain& first = *group.chains.front();
    Suggestion suggestion{.rule = unused_rule_name(so_far.program(), chain_name(left, first))};
    try {
      suggestion.text =
          write_tested_rule(so_far, subgraph_of(left, first.nodes),
                            {.name = suggestion.rule, .priority = suggested_priority, .keeps_names = false},
                            "the chain that ends at " + display_name(left, left[first.nodes.back()]));
    } catch (const Error&) {
      continue;  // it cannot be one region
    }
    // Only the places that the rule takes count: the back end may decline some.
    RuleSet extended = with_edit(so_far, {}, suggestion.text);
    const Report report = run_pipeline(graph, extended, options).report;
    for (const UnfusedChain* chain : group.chains) {
      const std::string root = display_name(left, left[chain->nodes.back()]);
      const auto is_here = [&](const Report::Applied& match) {
        return match.rule == suggestion.rule && contains(match.nodes, root);
      };
      if (std::ranges::none_of(report.matches, is_here)) continue;
      suggestion.places.push_back(root);
      suggestion.bytes_saved += chain->bytes_saved;
    }
    if (suggestion.places.empty()) continue;
    suggestions.chains.push_back(std::move(suggestion));
    so_far = std::move(extended);
  }
  std::ranges::stable_sort(suggestions.chains, std::greater(), &Suggestion::bytes_saved);
  return suggestions;
}

std::string to_text(const Suggestions& suggestions) {
  if (suggestions.chains.empty()) return "# No chain is left whose fusion would save memory traffic.\n";
  std::vector<std::string> parts;
  std::vector<std::string> sizes;
  for (const auto& [name, size] : suggestions.assumed) sizes.push_back(fmt::format("{}={}", printable(name), size));
  if (!sizes.empty())
    parts.push_back(fmt::format("# The savings are for {}. --dim sets other sizes.\n", fmt::join(sizes, ", ")));
  for (const Suggestion& chain : suggestions.chains) {
    parts.push_back(fmt::format("# Saves {} of memory traffic in {}, {}at '{}'.\n{}", bytes_text(chain.bytes_saved),
                                counted(chain.places.size(), "place"), chain.places.size() > 1 ? "for example " : "",
                                printable(chain.places[0]), chain.text));
  }
  return fmt::to_string(fmt::join(parts, "\n"));
}

}  // namespace fusible
