// Times the plans of a region with matmuls, and the cheapest tiles of each engine, beside their estimates. It is what
// the engines' costs are fitted to.
//
//   bench_products TARGET TILES [SYMBOL=SIZE...] GRAPH.fuse...
//
// The first line of each graph is the generator's own choice. Where the target is not this machine's GPU it only
// compiles, which fills the cache.
#include <cmath>
#include <map>
#include <span>

#include <fmt/format.h>

#include "fusible/context.h"
#include "fusible/graph_text.h"
#include "kernel/cores/engine.h"
#include "kernel/product_plans.h"
#include "runtime/tune.h"
#include "support/files.h"

namespace fusible {
namespace {

using kernel::GenerateOptions;
using kernel::Schedule;

std::vector<GenerateOptions> contenders_of(const Graph& region, const kernel::Machine& machine, int tiles_of_engine,
                                           const SizeValues& sizes) {
  std::vector<GenerateOptions> contenders{{.sizes = sizes}};
  for (const kernel::Products& plan : product_plans(region, machine, sizes)) {
    std::vector<Schedule> tiles;
    const auto list = [&](std::size_t /*nest*/, const auto& /*profile*/, const std::vector<Schedule>& all,
                          auto /*budget*/) {
      if (all[0].tile) tiles = all;
      return all[0];
    };
    estimate(region, machine, {.sizes = sizes, .products = plan, .pick = list});
    if (tiles.empty()) contenders.push_back({.sizes = sizes, .products = plan});
    std::map<std::string_view, int> taken;
    for (const Schedule& tile : tiles) {
      if (!tile.tile->engine->is_fitted || taken[tile.tile->name]++ >= tiles_of_engine) continue;
      const auto pick = [tile](std::size_t /*nest*/, const auto& /*profile*/, const std::vector<Schedule>& all,
                               auto /*budget*/) { return std::ranges::count(all, tile) > 0 ? tile : all[0]; };
      contenders.push_back({.sizes = sizes, .products = plan, .pick = pick});
    }
  }
  return contenders;
}

void measure(const std::string& target, int tiles_of_engine, const SizeValues& sizes, const std::string& file) {
  static const RuleSet rules = Context().load_text("", "<none>", {.standard_rules = false});
  const runtime::Recipe recipe = runtime::make_recipe(parse_graph(rules, read_file(file)).graph, {.target = target});
  const std::vector<GenerateOptions> contenders =
      contenders_of(recipe.region, recipe.backend->machine(), tiles_of_engine, sizes);
  std::vector<double> seconds(contenders.size(), NAN);
  if (target == default_target()) {
    seconds = runtime::time_contenders(recipe, contenders);
  } else {
    for (const GenerateOptions& contender : contenders) runtime::compile_unspilled(recipe, contender);
  }
  fmt::print("{}\n  measured  estimated\n", file);
  for (std::size_t i = 0; i < seconds.size(); ++i) {
    GenerateOptions how = contenders[i];
    how.estimate_at = sizes;
    const auto [products, program, cores] = outline(recipe.region, recipe.backend->machine(), how);
    std::string text = to_string(products);
    for (const kernel::Kernel& kernel : program.kernels) text += " | " + kernel.schedule;
    fmt::print("{:10.1f} {:10.1f}  {}\n", 1e6 * seconds[i], microseconds_of(program), text);
  }
}

}  // namespace
}  // namespace fusible

int main(int count, char** words) try {
  if (count < 4) throw fusible::Error("usage: bench_products TARGET TILES [SYMBOL=SIZE...] GRAPH.fuse...");
  fusible::SizeValues sizes;
  for (const std::string word : std::span(words + 3, words + count)) {
    const std::size_t equals = word.find('=');
    if (equals == std::string::npos) {
      fusible::measure(words[1], std::stoi(words[2]), sizes, word);
    } else {
      sizes[word.substr(0, equals)] = std::stoll(word.substr(equals + 1));
    }
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}
