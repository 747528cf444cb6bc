#include "random_schedule.h"

#include <algorithm>
#include <random>

#include <gtest/gtest.h>

#include "kernel/schedule/legality.h"

namespace fusible::test {
namespace {

using kernel::Profile;
using kernel::Schedule;

// The simulator compiles all that is unrolled, and runs every thread.
constexpr int most_drawn_places = 48;
constexpr int most_drawn_threads = 2048;

Schedule draw_schedule(std::mt19937& random, const Profile& profile, const kernel::Machine& machine) {
  const auto one_of = [&](std::initializer_list<int> counts) { return counts.begin()[random() % counts.size()]; };
  Schedule schedule{.splits = std::vector<kernel::Split>(profile.exprs().axes.size()), .order = profile.order};
  int threads = 1;
  std::ranges::shuffle(schedule.order, random);
  for (const std::size_t axis : schedule.order) {
    kernel::Split& split = schedule.splits[axis];
    if (profile.exprs().axes[axis].is_unrolled) {
      split.lanes = static_cast<int>(profile.many[axis]);
      continue;
    }
    split.lanes = one_of({1, 1, 1, 2, 3, 4, 8});
    if (!schedule.vector_axis && split.lanes % 2 == 0 && random() % 3 != 0) schedule.vector_axis = axis;
    split.steps = one_of({1, 1, 2, 3, 4});
    const int wanted = machine.is_cpu() ? 1 : one_of({1, 1, 2, 3, 4, 8, 16, 32, 96, 256});
    threads *= split.threads = threads * wanted <= most_drawn_threads ? wanted : 1;
    if (!kernel::contains(profile.reduction_axes, axis)) split.loops = one_of({1, 1, 1, 1, 3});
  }
  complete(schedule, profile.exprs(), profile.reduction_axes);
  for (std::size_t index = 0; index < profile.accesses.size() && schedule.looped_axes() == 0 && !machine.is_cpu();
       ++index) {
    if (profile.accesses[index].can_be_staged() && random() % 2 == 0) schedule.staged.push_back(index);
  }
  schedule.is_reversed = random() % 2 == 0;
  return schedule;
}

}  // namespace

kernel::SchedulePicker any_legal_schedule(unsigned seed, const kernel::Machine& machine) {
  return [seed, &machine](std::size_t nest, const Profile& profile, const std::vector<Schedule>& candidates,
                          kernel::Budget budget) {
    std::mt19937 random(seed * 100 + nest);
    if (candidates[0].tile) return candidates[random() % candidates.size()];
    for (int tries = 0; tries < 100; ++tries) {
      const Schedule drawn = draw_schedule(random, profile, machine);
      if (!why_illegal(profile, drawn, machine, budget).empty() ||
          places_of(drawn, ~kernel::AxisSet{0}) > most_drawn_places)
        continue;
      EXPECT_EQ(parse_schedule(to_string(drawn, profile.reduction_axes), *profile.nest), drawn);
      return drawn;
    }
    return candidates[0];
  };
}

kernel::SchedulePicker any_candidate(unsigned seed) {
  return [seed](std::size_t nest, const Profile& profile, const std::vector<Schedule>& candidates,
                kernel::Budget /*budget*/) {
    if (candidates[0].tile || profile.nest->is_product) return candidates[0];
    return candidates[std::mt19937(seed * 100 + nest)() % candidates.size()];
  };
}

}  // namespace fusible::test
