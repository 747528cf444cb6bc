// Matching and applying. rewriting.py runs these beside the peers.

#include <array>

#include <benchmark/benchmark.h>
#include <fmt/format.h>
#include <sys/resource.h>

#include "fusible/explain.h"
#include "fusible/graph_builder.h"
#include "fusible/onnx.h"
#include "fusible/rewrite.h"
#include "runtime/policy_check.h"
#include "support/stopwatch.h"

namespace fusible {
namespace {

/// Making the graph and freeing the result are not timed. As in `fusible rewrite`, no edits are listed.
void time_rewrite(benchmark::State& state, const RuleSet& rules, const std::function<Graph()>& make_graph,
                  const RewriteOptions& options = {.list_edits = false}) {
  for (auto _ : state) {
    Graph graph = make_graph();
    state.counters["nodes"] = static_cast<double>(graph.nodes().size());
    const Stopwatch watch;
    const RewriteResult result = rewrite(std::move(graph), rules, options);
    state.SetIterationTime(watch.seconds());
    state.counters["matches"] = static_cast<double>(result.report.matches.size());
  }
}

void standard_pipeline(benchmark::State& state) {
  const Context context;
  const Graph graph = load_onnx(context, FUSIBLE_DEEP_MODEL).graph;
  time_rewrite(state, context.rules(), [&] { return graph; });
}
BENCHMARK(standard_pipeline)->UseManualTime()->Unit(benchmark::kMillisecond);

/// With all rules. The second run adds a rule that misses at every norm, so that a fix is sought and checked too.
void why_on_deep_model(benchmark::State& state) {
  Context context;
  const RuleSet rules = context.load_text(
      state.range() == 0 ? "" : "rule cubed { match y = x * rsqrt(mean(pow(x, 3), axis=-1) + eps) * w fuse }");
  const Graph graph = load_onnx(context, FUSIBLE_DEEP_MODEL).graph;
  for (auto _ : state) state.counters["explanations"] = static_cast<double>(why(graph, rules).explanations.size());
}
BENCHMARK(why_on_deep_model)->Arg(0)->Arg(1)->Unit(benchmark::kMillisecond);

/// One chain of residual blocks, each a norm and a gated MLP, as deep as it takes.
Graph deep_graph(const RuleSet& rules, std::size_t nodes) {
  GraphBuilder builder(rules);
  const auto input = [&](const char* name, Shape shape) { return builder.input(name, {DType::f32, std::move(shape)}); };
  ValueId x = input("x", {Size::symbol("tokens"), 64});
  const ValueId weight = input("weight", {64});
  const std::array matrices{input("gate", {64, 256}), input("up", {64, 256}), input("down", {256, 64})};
  const ValueId eps = builder.scalar(1e-6, DType::f32);
  while (builder.graph().node_slots() < nodes) {
    const ValueId normed = builder.add("rms_norm", {x, weight, eps});
    const ValueId gate = builder.add("silu", {builder.add("matmul", {normed, matrices[0]})});
    const ValueId gated = builder.add("mul", {gate, builder.add("matmul", {normed, matrices[1]})});
    x = builder.add("add", {x, builder.add("matmul", {gated, matrices[2]})});
  }
  builder.output("y", x);
  return builder.finish();
}

/// The arguments are the number of nodes, and whether to list the edits.
void graph_of_nodes(benchmark::State& state) {
  const RuleSet rules = Context().rules();
  time_rewrite(state, rules, [&] { return deep_graph(rules, static_cast<std::size_t>(state.range(0))); },
               {.list_edits = state.range(1) != 0});
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  state.counters["peak_mib"] = static_cast<double>(usage.ru_maxrss) / 1024;
}
BENCHMARK(graph_of_nodes)
    ->ArgsProduct({{100'000, 1'000'000}, {0, 1}})
    ->Iterations(1)
    ->UseManualTime()
    ->Unit(benchmark::kMillisecond);

/// With the cost model for an H100. The arguments are the number of nodes, and whether the host fuses, as PyTorch does.
void choosing_by_cost(benchmark::State& state) {
  const RuleSet rules = Context().rules();
  const bool host_fuses = state.range(1) != 0;
  time_rewrite(state, rules, [&] { return deep_graph(rules, static_cast<std::size_t>(state.range(0))); },
               {.options = {{"fuse_chains", host_fuses}},
                .target = "sm_90",
                .check_region = runtime::policy_check("sm_90", {.weighs_small_products = host_fuses}, rules),
                .list_edits = false});
}
BENCHMARK(choosing_by_cost)
    ->ArgsProduct({{20'000, 200'000, 400'000}, {0, 1}})
    ->Iterations(1)
    ->UseManualTime()
    ->Unit(benchmark::kMillisecond);

/// Two rules that apply, then others made of the model's own operators, which begin to fit at many nodes.
std::string rules_text(int count) {
  std::string text = "rule norm { match y = rms_norm(x, w, eps) fuse }\nrule gate { match y = silu(a) * b fuse }\n";
  constexpr std::array steps{"({0} * v{1})",       "({0} + v{1})", "(v{1} / {0})", "sqrt({0})",
                             "mean({0}, axis=-1)", "sigmoid({0})", "exp({0})",     "pow({0}, 3)"};
  for (int rule = 2; rule < count; ++rule) {
    std::string pattern = "x";
    for (unsigned digits = rule * 2'654'435'761U >> 8U, depth = 0; depth < 5; ++depth, digits /= steps.size()) {
      pattern = fmt::format(fmt::runtime(steps[digits % steps.size()]), pattern, depth);
    }
    text += fmt::format("rule r{} {{ match y = {} fuse }}\n", rule, pattern);
  }
  return text;
}

void number_of_rules(benchmark::State& state) {
  Context context;
  const RuleSet rules =
      context.load_text(rules_text(static_cast<int>(state.range())), "many.fuse", {.standard_rules = false});
  const Graph graph = load_onnx(context, FUSIBLE_DEEP_MODEL).graph;
  time_rewrite(state, rules, [&] { return graph; });
}
BENCHMARK(number_of_rules)->Arg(10)->Arg(1000)->UseManualTime()->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace fusible
