#include "cli/model_flags.h"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/console.h"
#include "eval/evaluate.h"
#include "graph/symbols.h"
#include "onnx/import.h"
#include "onnx/onnxruntime_policy.h"
#include "rewrite/graph_file.h"
#include "runtime/policy_check.h"
#include "support/files.h"
#include "support/stopwatch.h"
#include "support/text.h"

namespace fusible::cli {
namespace {

/// `512`, `1:256`, `512:` or `:256`.
SizeRange parse_range(std::string_view text) {
  const auto bound = [](std::string_view part) {
    return part.empty() ? std::nullopt : std::optional(parse_count("--dim", part));
  };
  const std::size_t colon = text.find(':');
  if (colon == std::string_view::npos) return {parse_count("--dim", text), parse_count("--dim", text)};
  return {bound(text.substr(0, colon)), bound(text.substr(colon + 1))};
}

/// Applies `--dim` and `--assume`.
void narrow_sizes(Graph& graph, const ModelFlags& flags) {
  if (flags.dims.empty() && flags.assumptions.empty()) return;
  const std::vector<std::string> names = size_symbols(graph);
  const auto check_name = [&](const std::string& name) {
    if (flags.model.empty() || std::ranges::binary_search(names, name)) return;
    throw Error(printable(fmt::format(
        "{}: there is no size '{}'; {}", flags.model, name,
        names.empty() ? "all its sizes are fixed" : fmt::format("its sizes are {}", fmt::join(names, ", ")))));
  };
  for (const std::string& dim : flags.dims) {
    const auto [name, range] = split_setting("--dim", dim, "NAME=SIZE or NAME=LEAST:MOST");
    check_name(name);
    graph.facts.bound(name, parse_range(range));
  }
  for (const std::string& condition : flags.assumptions) {
    for (const std::string& name : assume(graph.facts, condition)) check_name(name);
  }
  share_facts_by_name(graph);
  blaming(flags.model, [&] { graph.simplify_sizes(); });
}

SizeValues fixed_sizes(const SizeFacts& facts) {
  SizeValues sizes;
  for (const auto& [name, known] : facts.symbols()) {
    if (known.range.most && known.range.least == known.range.most) sizes.emplace(name, *known.range.most);
  }
  return sizes;
}

bool takes_inputs(const Graph& graph, const std::filesystem::path& inputs) {
  try {
    bind_sizes(graph, with_defaults(graph, load_inputs(graph, inputs)));
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// Kernels are simplest if axes of one name are one size, which they check. So they are, unless the inputs differ.
void fit_to_kernels(Job& job, const std::string& inputs) {
  job.model = onnx::import_again(job.model, job.rules, onnx::SameName::always);
  if (inputs.empty() || takes_inputs(job.model.graph, inputs)) return;
  job.model = onnx::import_again(job.model, job.rules, onnx::SameName::if_required);
}

/// An operator has no meaning while its axes or its shape are data, so small inputs are then read as constants.
void fit_to_small_inputs(Job& job, const std::string& folder) {
  constexpr std::int64_t most_elements = 16;
  const Graph& graph = job.model.graph;
  const auto is_unread = [&](NodeId node) { return graph[node].op.starts_with("onnx::"); };
  if (std::ranges::none_of(graph.nodes(), is_unread) || !takes_inputs(graph, folder)) return;
  onnx::KnownInputs known;
  for (std::size_t i = 0; const Tensor& input : load_inputs(graph, folder)) {
    const std::string& name = graph[graph.inputs()[i++].value].name;
    if (input.count() <= (is_float(input.dtype()) ? 1 : most_elements)) known.emplace(name, input);
  }
  job.model = onnx::import_again(job.model, job.rules, onnx::SameName::if_required, known);
}

void load_model(Job& job, const Context& context, const std::filesystem::path& file, const Attributes& given) {
  if (is_kernel_folder(file)) {
    job.model.graph = load_kernel_folder(file).graph;
    return;
  }
  if (extension_of(file) != ".fuse") {
    job.model = load_onnx(context, file);
    return;
  }
  GraphFile loaded = load_graph_with(job.rules, file, given);
  job.model.graph = std::move(loaded.graph);
  job.rules = std::move(loaded.rules);
  job.options = std::move(loaded.options);
}

/// The flag's, or else the one that a dump recorded, or else this machine's.
std::string choose_target(const ModelFlags& flags, const std::string& recorded) {
  if (!flags.target.empty()) return flags.target;
  std::string target = recorded == RewriteOptions().target ? default_target() : recorded;
  if (flags.simulate && target == "cpu") throw Error("--simulate needs a GPU target, such as --target sm_90");
  return target;
}

}  // namespace

void ModelFlags::declare(Flags& flags, bool needs_model) {
  flags.add({"MODEL", &model, "", "An .onnx, .onnxtxt or .fuse graph, or a folder of 'compile'", needs_model});
  rules.declare(flags);
  flags.add({"--pipeline", &pipeline, "NAME", "Run this pipeline in place of the default"});
  flags.add({"--disable", &disabled, "NAME", "Drop a pass or a rule"});
  flags.add({"--set", &settings, "NAME=VALUE", "Set an option of the rule files"});
  flags.add({"--dim", &dims, "NAME=RANGE", "Fix or bound a size: tokens=512, tokens=1:256"});
  flags.add({"--assume", &assumptions, "FACT", "State a fact about sizes: 'tokens % 8 == 0'"});
  flags.add({"--target", &target, "TARGET",
             "cpu, or a GPU such as sm_90 or gfx942; by default the GPU present, else cpu", false, all_targets()});
  flags.add({"--simulate", &simulate, "", "Run a GPU target's source on the CPU"});
  flags.add({"--numerics",
             &numerics,
             "MODE",
             "fast, or exact to forbid approximations and round after every node",
             false,
             {"fast", "exact"}});
  flags.add({"--cores",
             &cores,
             "WHEN",
             "Fuse a large matmul or attention: where that is faster, or always",
             false,
             {"faster", "always"}});
}

Job ModelFlags::load(Purpose purpose) const {
  const Stopwatch watch;
  Context context;
  Job job{.rules = rules.load(context)};
  job.seconds.rules = watch.seconds();

  Attributes given;
  for (const std::string& setting : settings) {
    const auto [name, value] = split_setting("--set", setting, "NAME=VALUE");
    given.set(name, parse_datum(value));
  }
  if (!model.empty()) load_model(job, context, model, given);
  if (purpose == Purpose::kernels && job.model.origin) fit_to_kernels(job, inputs);
  // The runtime lets an axis be 1 beside its namesake, so its kernels must too.
  if (purpose == Purpose::onnxruntime && job.model.origin)
    job.model = onnx::import_again(job.model, job.rules, onnx::SameName::if_required);
  if (evaluates && job.model.origin && !inputs.empty()) fit_to_small_inputs(job, inputs);
  narrow_sizes(job.model.graph, *this);
  job.sizes = fixed_sizes(job.model.graph.facts);
  job.seconds.load = watch.seconds() - job.seconds.rules;

  RewriteOptions& options = job.options;
  options.list_edits = false;
  for (const auto& [name, value] : given) options.options.set(name, value);
  options.disabled.insert(options.disabled.end(), disabled.begin(), disabled.end());
  if (!pipeline.empty()) options.pipeline = pipeline;
  options.target = choose_target(*this, options.target);
  RegionPolicy policy = policy_of(options);  // a dump's
  if (!numerics.empty()) policy.exact = numerics == "exact";
  if (!cores.empty()) policy.forces_cores = cores == "always";
  job.kernels = {.target = options.target,
                 .simulate = simulate && options.target != "cpu",
                 .exact = policy.exact,
                 .cores = policy.forces_cores ? Cores::always : Cores::faster};
  options.check_region = runtime::policy_check(options.target, policy, job.rules);
  if (purpose == Purpose::onnxruntime) onnx::defer_to_onnxruntime(options, job.rules);
  return job;
}

std::pair<std::string, std::string> split_setting(std::string_view flag, std::string_view text, std::string_view form) {
  const std::size_t equals = text.find('=');
  if (equals == 0 || equals == std::string_view::npos) {
    throw Error(fmt::format("{} takes {}, not '{}'", flag, form, printable(text)));
  }
  return {std::string(text.substr(0, equals)), std::string(text.substr(equals + 1))};
}

std::int64_t parse_count(std::string_view flag, std::string_view text) {
  std::int64_t count = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), count);
  if (problem != std::errc() || end != text.end() || count < 0) {
    throw Error(fmt::format("{} needs a whole number, not '{}'", flag, printable(text)));
  }
  return count;
}

}  // namespace fusible::cli
