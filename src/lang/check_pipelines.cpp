// Merges the pipelines of all files, and finds each of the user's rules a pass.
#include <algorithm>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "lang/checker.h"
#include "support/text.h"
#include "syntax/errors.h"

namespace fusible {
namespace {

constexpr std::string_view default_pipeline = "default";
constexpr std::string_view default_pass = "fusion";

using Passes = std::vector<Pass>;

Passes::iterator find_pass(Passes& passes, std::string_view name) {
  return std::ranges::find(passes, name, &Pass::name);
}

/// The passes that both have take the order of `listed`.
void reorder_known(Passes& passes, const ast::Pipeline& listed) {
  std::vector<Passes::iterator> places;
  Passes ordered;
  for (const ast::Pass& pass : listed.passes) {
    const auto known = find_pass(passes, pass.name.text);
    if (known == passes.end() || std::ranges::count(places, known) > 0) continue;
    places.push_back(known);
    ordered.push_back(*known);
  }
  std::ranges::sort(places);
  for (std::size_t i = 0; i < places.size(); ++i) *places[i] = std::move(ordered[i]);
}

/// After the pass that is listed before it, else before the next known one, else before `fusion`.
Passes::iterator place_for(Passes& passes, std::span<const ast::Pass> listed, std::size_t index) {
  if (index > 0) return find_pass(passes, listed[index - 1].name.text) + 1;
  for (const ast::Pass& later : listed) {
    if (const auto known = find_pass(passes, later.name.text); known != passes.end()) return known;
  }
  return find_pass(passes, default_pass);
}

class Pipelines {
 public:
  explicit Pipelines(Checker& checker) : checker_(checker), program_(checker.program), findings_(checker.findings) {
    for (std::uint32_t i = 0; i < program_.rules.size(); ++i) rules_.emplace(program_.rules[i].name, RuleId{i});
  }

  void check() {
    std::set<std::string> users_names;
    pipeline(default_pipeline);
    for (std::size_t unit = 0; unit < checker_.units.size(); ++unit) {
      for (const ast::Pipeline& source : checker_.units[unit].file->pipelines) {
        merge(source, unit);
        if (!checker_.units[unit].is_standard) users_names.insert(source.name.text);
      }
    }
    place_other_rules();
    std::ranges::stable_partition(program_.pipelines, [&](const Pipeline& each) {
      return users_names.size() == 1 && users_names.contains(each.name);
    });
  }

 private:
  Pipeline& pipeline(std::string_view name) {
    const auto found = std::ranges::find(program_.pipelines, name, &Pipeline::name);
    return found != program_.pipelines.end() ? *found
                                             : program_.pipelines.emplace_back(Pipeline{std::string(name), {}});
  }

  void merge(const ast::Pipeline& source, std::size_t unit) {
    Passes& passes = pipeline(source.name.text).passes;
    reorder_known(passes, source);
    std::map<std::string_view, Span> seen;
    for (std::size_t i = 0; i < source.passes.size(); ++i) {
      const ast::Name& name = source.passes[i].name;
      if (const auto [first, is_new] = seen.emplace(name.text, name.span); !is_new) {
        findings_.error(name.span, fmt::format("pass '{}' stands twice", name.text),
                        {note_at(first->second, "the first is here")});
      }
      if (find_pass(passes, name.text) == passes.end()) {
        passes.insert(place_for(passes, source.passes, i), {.name = name.text, .span = name.span});
      }
      fill(passes, source.passes[i], unit);
    }
    for (const ast::Pass& pass : source.passes) {
      if (pass.before.is_present()) move(passes, pass.name, pass.before, 0);
      if (pass.after.is_present()) move(passes, pass.name, pass.after, 1);
    }
  }

  void move(Passes& passes, const ast::Name& moved, const ast::Name& anchor, int offset) {
    if (anchor.text == default_pass) fusion_pass(passes);
    Pass pass = *find_pass(passes, moved.text);
    passes.erase(find_pass(passes, moved.text));
    std::vector<std::string> names;
    for (const Pass& each : passes) names.push_back(each.name);
    const auto found = find_pass(passes, anchor.text);
    if (found == passes.end()) findings_.error(anchor.span, unknown_name("pass", anchor.text, names));
    passes.insert(found == passes.end() ? found : found + offset, std::move(pass));
  }

  void fill(Passes& passes, const ast::Pass& source, std::size_t unit) {
    Pass& pass = *find_pass(passes, source.name.text);
    pass.repeat = pass.repeat || source.repeat;
    if (!source.conditions.empty()) set_condition(pass, source, *checker_.visible[unit]);
    for (const ast::Name& name : source.rules) {
      const RuleId id = find_rule(name, *checker_.visible[unit]);
      if (!id) continue;
      // A rule that replaces a standard one leaves that one's pass if the user gives it a place.
      if (!checker_.units[unit].is_standard && placed_by_user_.insert(id).second && !program_[id].is_standard) {
        for (Pass& other : passes) std::erase(other.rules, id);
      }
      if (std::ranges::count(pass.rules, id) == 0) pass.rules.push_back(id);
      placed_.insert(id);
    }
  }

  void set_condition(Pass& pass, const ast::Pass& source, const Visible& visible) {
    pass.variables.clear();
    Resolver resolver(visible, findings_, pass.variables);
    resolver.mode = Resolver::Mode::match;
    pass.when = resolver.condition(source.conditions);
    const std::vector<std::string> options(visible.options.begin(), visible.options.end());
    for (const VariableInfo& symbol : pass.variables) {
      if (const auto option = symbol.name.size() > 2 ? closest_name(symbol.name, options) : std::nullopt) {
        findings_.warn(symbol.span, fmt::format("'{}' is taken for a size of the graph; did you mean the option '{}'?",
                                                symbol.name, *option));
      }
    }
  }

  RuleId find_rule(const ast::Name& name, const Visible& visible) {
    if (const auto found = rules_.find(name.text); found != rules_.end()) {
      findings_.refer(name.span, program_[found->second].span);
      return found->second;
    }
    const bool is_left_out = std::ranges::any_of(checker_.units, [&](const Unit& unit) {
      return std::ranges::any_of(unit.file->rules, [&](const ast::Rule& rule) { return rule.name.text == name.text; });
    });
    if (is_left_out || visible.broken.contains(name.text)) return {};
    std::vector<std::string> names;
    for (const auto& [each, id] : rules_) names.push_back(each);
    findings_.error(name.span, unknown_name("rule", name.text, names));
    return {};
  }

  static Pass& fusion_pass(Passes& passes) {
    const auto found = find_pass(passes, default_pass);
    return found != passes.end() ? *found : passes.emplace_back(Pass{.name = std::string(default_pass)});
  }

  void place_other_rules() {
    placed_.insert(program_.normal_form.rules.begin(), program_.normal_form.rules.end());
    for (std::uint32_t i = 0; i < program_.rules.size(); ++i) {
      if (program_.rules[i].is_standard || placed_.contains({i})) continue;
      for (Pipeline& each : program_.pipelines) fusion_pass(each.passes).rules.push_back({i});
    }
  }

  Checker& checker_;
  Program& program_;
  Findings& findings_;
  std::map<std::string, RuleId, std::less<>> rules_;
  std::set<RuleId> placed_;
  std::set<RuleId> placed_by_user_;
};

}  // namespace

void check_pipelines(Checker& checker) { Pipelines(checker).check(); }

}  // namespace fusible
