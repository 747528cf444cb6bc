#include "runtime/tune.h"

#include <algorithm>
#include <deque>
#include <future>
#include <mutex>
#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "kernel/product_plans.h"
#include "kernel/schedule/legality.h"
#include "runtime/cache.h"
#include "runtime/plan.h"
#include "runtime/workload.h"
#include "support/hash.h"

namespace fusible::runtime {
namespace {

using kernel::GenerateOptions;
using kernel::Schedule;

constexpr std::size_t most_timed = 12;
constexpr std::string_view choice_product = ".choice";

/// The model's own choice and the extents tell a nest from those of the region's other variants.
std::string schedule_key(const std::string& kernel, std::size_t nest, const kernel::Profile& profile,
                         const Schedule& cheapest) {
  return fmt::format("schedule {} {} {} {}", kernel, nest, fmt::join(profile.many, " "),
                     to_string(cheapest, profile.reduction_axes));
}

class Tuner {
 public:
  Tuner(const Recipe& recipe, GenerateOptions options)
      : recipe_(&recipe),
        options_(std::move(options)),
        kernel_(fmt::format("{} {} {}", recipe.name, recipe.options.target, recipe.options.exact)),
        may_time_(recipe.options.tune && !options_.is_misaligned) {}

  GenerateOptions run() && {
    choose_products();
    options_.pick = picker({});
    if (may_time_) choose_schedules();
    return std::move(options_);
  }

 private:
  using Choices = std::map<std::string, std::string>;  // schedules, by key

  /// A stored schedule counts only while it is still a candidate, so it cannot change the order of additions.
  [[nodiscard]] kernel::SchedulePicker picker(Choices chosen) const {
    return [kernel = kernel_, chosen = std::move(chosen)](std::size_t nest, const kernel::Profile& profile,
                                                          const std::vector<Schedule>& candidates,
                                                          kernel::Budget /*budget*/) {
      const std::string key = schedule_key(kernel, nest, profile, candidates[0]);
      const std::optional<std::string> text = chosen.contains(key) ? chosen.at(key) : read_choice(key);
      if (!text) return candidates[0];
      const auto found = std::ranges::find(candidates, *text,
                                           [&](const Schedule& one) { return to_string(one, profile.reduction_axes); });
      return found == candidates.end() ? candidates[0] : *found;
    };
  }

  // Only tuning leaves the mark, so other compilations are spared the estimates of all the plans.
  void choose_products() {
    const std::string mark = "products " + kernel_;
    if (recipe_->options.exact || (!may_time_ && !read_choice(mark))) return;
    const std::vector<kernel::Products> plans =
        product_plans(recipe_->region, recipe_->backend->machine(), options_.sizes);
    if (plans.size() < 2) return;
    std::vector<std::string> texts;
    std::vector<GenerateOptions> contenders;
    for (const kernel::Products& plan : plans) {
      texts.push_back(to_string(plan));
      contenders.emplace_back(options_).products = plan;
    }
    const std::string key = fmt::format("{} {}", mark, fmt::join(texts, ", "));
    if (may_time_ && !read_choice(key)) {
      write_choice(key, texts[fastest(contenders)]);
      write_choice(mark, "tuned");
    }
    const auto chosen = std::ranges::find(texts, read_choice(key));
    if (chosen != texts.end()) options_ = contenders[chosen - texts.begin()];
  }

  // One nest at a time, with the winners so far.
  void choose_schedules() {
    Choices chosen;
    for (std::size_t tuned = 0;; ++tuned) {
      std::string key;
      std::vector<std::string> texts;
      GenerateOptions listing = options_;
      listing.pick = [&](std::size_t nest, const kernel::Profile& profile, const std::vector<Schedule>& candidates,
                         kernel::Budget budget) {
        for (std::size_t i = 0; nest == tuned && i < std::min(candidates.size(), most_timed); ++i) {
          texts.push_back(to_string(candidates[i], profile.reduction_axes));
        }
        if (nest == tuned) key = schedule_key(kernel_, nest, profile, candidates[0]);
        return options_.pick(nest, profile, candidates, budget);
      };
      static_cast<void>(kernel::generate(recipe_->region, recipe_->backend->machine(), listing));
      if (texts.empty()) return;
      if (texts.size() == 1 || read_choice(key)) continue;
      std::vector<GenerateOptions> contenders;
      for (const std::string& text : texts) {
        chosen[key] = text;
        contenders.emplace_back(options_).pick = picker(chosen);
      }
      write_choice(key, chosen[key] = texts[fastest(contenders)]);
      options_.pick = picker(chosen);
    }
  }

  [[nodiscard]] std::size_t fastest(const std::vector<GenerateOptions>& contenders) const {
    const std::vector<double> seconds = time_contenders(*recipe_, contenders);
    return static_cast<std::size_t>(std::ranges::min_element(seconds) - seconds.begin());
  }

  const Recipe* recipe_;
  GenerateOptions options_;
  std::string kernel_;
  bool may_time_;
};

}  // namespace

std::vector<double> time_contenders(const Recipe& recipe, const std::vector<GenerateOptions>& contenders) {
  if (recipe.options.simulate) throw Error("the simulator's speed says nothing of a GPU's, so it cannot be tuned for");
  const kernel::Device& device = recipe.backend->device(0);
  // Kernels that compile side by side must not be timed side by side.
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  std::vector<std::future<Compiled>> compiling;
  for (const GenerateOptions& contender : contenders)
    compiling.push_back(std::async(std::launch::async, compile_unspilled, std::cref(recipe), contender));

  const SizeValues sizes = usual_sizes(recipe.region, contenders[0].sizes.value_or(recipe.options.expected_sizes));
  Workload workload(recipe.region, sizes);
  if (workload.moved_bytes() == 0) return {};
  workload.allocate(
      device, count_sets(device.info(), workload.moved_bytes(recipe.region.inputs().size()), workload.moved_bytes()));
  std::deque<Binary> binaries;
  std::vector<std::function<double()>> timers;
  std::vector<kernel::Device::Memory> scratches;
  for (std::future<Compiled>& compiled : compiling) {
    const Plan plan(binaries.emplace_back(*recipe.backend, compiled.get()), sizes);
    if (!plan.suits(workload.sets()[0])) return {};
    void* scratch = scratches.emplace_back(device.allocate(plan.scratch_bytes())).get();
    timers.push_back(device.timer([&, plan, scratch](void* stream) {
      for (const auto& set : workload.sets()) plan.launch(set, scratch, {.stream = stream}, recipe.options.target);
    }));
    if (recipe.options.progress) recipe.options.progress(timers.size(), contenders.size(), "tuning " + recipe.name);
  }
  std::vector<double> seconds = time_together(timers);
  for (double& each : seconds) each /= static_cast<double>(workload.sets().size());
  return seconds;
}

std::optional<std::string> read_choice(const std::string& key) {
  kernel::Build entry;
  return read_cached(digest(key), entry) ? std::optional(entry.products[std::string(choice_product)]) : std::nullopt;
}

void write_choice(const std::string& key, const std::string& choice) {
  kernel::Build entry;
  entry.products[std::string(choice_product)] = choice;
  write_cached(digest(key), entry);
}

GenerateOptions tuned(const Recipe& recipe, GenerateOptions options) { return Tuner(recipe, std::move(options)).run(); }

}  // namespace fusible::runtime
