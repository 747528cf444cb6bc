#include "fusible/context.h"

#include <mutex>
#include <optional>

#include "match/rule_index.h"
#include "rewrite/reload.h"

namespace fusible {

RuleSet::RuleSet(std::shared_ptr<const Program> program)
    : program_(std::move(program)), index_(std::make_shared<const RuleIndex>(*program_)) {}

std::vector<std::string> RuleSet::rule_names() const {
  std::vector<std::string> names;
  for (const Rule& rule : program_->rules) names.push_back(rule.name);
  return names;
}

const std::vector<Diagnostic>& RuleSet::warnings() const { return program_->warnings; }

struct Context::State {
  std::mutex mutex;
  std::map<std::string, HostFunction, std::less<>> functions;
  std::optional<RuleSet> latest;

  RuleSet load(std::span<const std::filesystem::path> files, const LoadOptions& options, UnsavedFiles texts = {}) {
    const std::scoped_lock lock(mutex);
    return latest.emplace(
        load_rules({{files.begin(), files.end()}, {options.standard_rules, functions, std::move(texts)}}));
  }
};

Context::Context() : state_(std::make_shared<State>()) {}

void Context::define_function(std::string name, HostFunction function) {
  const std::scoped_lock lock(state_->mutex);
  state_->functions.insert_or_assign(std::move(name), std::move(function));
}

RuleSet Context::load(const std::filesystem::path& file, const LoadOptions& options) {
  return load_files({&file, 1}, options);
}

RuleSet Context::load_files(std::span<const std::filesystem::path> files, const LoadOptions& options) {
  return state_->load(files, options);
}

RuleSet Context::load_text(std::string text, std::string name, const LoadOptions& options) {
  const std::filesystem::path path(std::move(name));
  return state_->load({&path, 1}, options, {{path, std::move(text)}});
}

RuleSet Context::rules() const {
  const std::scoped_lock lock(state_->mutex);
  if (!state_->latest) return state_->latest.emplace(load_rules({.options = {.functions = state_->functions}}));
  return *state_->latest;
}

}  // namespace fusible
