#include <algorithm>
#include <optional>
#include <tuple>

#include <fmt/format.h>

#include "cli/console.h"
#include "cli/model_flags.h"
#include "cli/outputs.h"
#include "cli/table.h"
#include "fusible/graph_text.h"
#include "fusible/trace.h"
#include "onnx/kernel_operator.h"
#include "rewrite/settings.h"
#include "support/files.h"
#include "support/groups.h"
#include "support/stopwatch.h"
#include "support/text.h"

namespace fusible::cli {
namespace {

struct ExpectedCount {
  std::string rule;
  std::int64_t count = 0;
};

ExpectedCount parse_expectation(const std::string& text, const RuleSet& rules) {
  const auto [rule, count] = split_setting("--expect", text, "RULE=COUNT");
  blaming("--expect", [&] { rule_named(rules.program(), rule); });
  return {rule, parse_count("--expect", count)};
}

bool check_expectations(const std::vector<ExpectedCount>& expectations, const Report& report) {
  bool met = true;
  for (const auto& [rule, count] : expectations) {
    if (report.count(rule) == count) continue;
    met = false;
    Diagnostic miss{.message = fmt::format("expected {} of {}, but found {}", counted(count, "match", "matches"), rule,
                                           report.count(rule))};
    if (report.count(rule) < count) {
      miss.notes.push_back({Severity::help, fmt::format("'pattern-debug why MODEL --rule {}' says why", rule)});
    }
    complain(miss);
  }
  return met;
}

std::string last_node(const std::vector<std::string>& nodes) { return nodes.empty() ? "" : nodes.back(); }

std::string matches_table(const Report& report) {
  std::vector<Row> rows;
  for (const auto& group : grouped_by(report.matches, [](const auto& m) { return std::tie(m.pass, m.rule); })) {
    const Report::Applied* match = group.front();
    rows.push_back({match->rule, match->action == Action::fuse ? "fused" : "rewritten", std::to_string(group.size()),
                    last_node(match->nodes)});
  }
  if (rows.empty()) return "No rule matched. 'pattern-debug why' shows the near misses.\n";
  return table({"rule", "action", "matches", "first at"}, "<<><", rows);
}

std::string declined_table(const Report& report) {
  std::vector<Row> rows;
  for (const auto& group : grouped_by(report.declined, [](const auto& d) { return std::tie(d.rule, d.reason); })) {
    const Report::Declined* first = group.front();
    rows.push_back({first->rule, std::to_string(group.size()), last_node(first->nodes), first->reason});
  }
  return rows.empty() ? "" : "\n" + table({"declined", "times", "first at", "reason"}, "<><<", rows);
}

std::string passes_table(const Report& report) {
  std::vector<Row> rows;
  for (const Report::Pass& pass : report.passes) {
    rows.push_back(pass.enabled ? Row{pass.name, std::to_string(pass.matches), std::to_string(pass.rounds),
                                      fmt::format("{:.2f} ms", pass.seconds * 1e3)}
                                : Row{pass.name, "off", "", ""});
  }
  return rows.empty() ? "" : "\n" + table({"pass", "matches", "rounds", "time"}, "<>>>", rows);
}

std::string totals_line(std::size_t nodes_before, const Graph& after, const std::string& target) {
  const std::vector<NodeId> nodes = after.nodes();
  const auto regions = std::ranges::count_if(nodes, [&](NodeId id) { return after[id].region != nullptr; });
  return fmt::format("\n{} became {}, with {} for {}\n", counted(nodes_before, "node"), nodes.size(),
                     counted(regions, "region"), target);
}

void save_model(const OnnxModel& model, const std::filesystem::path& file) {
  if (extension_of(file) == ".fuse") {
    write_file(file, to_text(model.graph));
  } else {
    save_onnx(model, file);
  }
}

class Rewrite final : public Command {
 public:
  [[nodiscard]] About about() const override {
    return {"rewrite",
            Topic::models,
            "Apply the pipeline and print what fused",
            {"fusible rewrite model.onnx -o fused.onnx --report report.json",
             "fusible rewrite model.onnx -p mine.fuse --expect my_rule=32",
             "fusible rewrite model.onnx --onnxruntime-kernels -o fused.onnx",
             "fusible rewrite model.onnx --dim tokens=1:256 --trace --rule my_rule"}};
  }

  void declare(Flags& flags) override {
    flags.add({"-o,--output", &output_, "OUT", "Write the result as .onnx, .onnxtxt or .fuse"});
    flags.add({"--onnxruntime-kernels", &for_onnxruntime_, "", "Write regions for libfusible_onnxruntime.so to run"});
    flags.add({"--report", &report_, "FILE", "Write the matches and times as JSON"});
    flags.add({"--expect", &expected_, "RULE=N", "Exit 1, and write no model, unless the rule matches N times"});
    flags.add({"--trace", &trace_, "", "Tell each step of the matcher on standard error"});
    flags.add({"--rule", &filter_.rule, "NAME", "Trace only this rule"});
    flags.add({"--at", &filter_.at, "NODE", "Trace only the attempts at this node"});
    model_.declare(flags);
  }

  Status run() override {
    if (!output_.empty()) check_writable(output_);
    if (!report_.empty()) check_writable(report_);
    if (!output_.empty() && !report_.empty()) check_are_apart(output_, report_);
    Job job = load_job();
    check_replaces_no_input(output_, job);
    check_replaces_no_input(report_, job, model_.model);
    std::vector<ExpectedCount> expectations;
    for (const std::string& text : expected_) expectations.push_back(parse_expectation(text, job.rules));

    const std::size_t nodes_before = job.model.graph.nodes().size();
    Report report = apply_pipeline(job);
    say(matches_table(report) + declined_table(report) + passes_table(report) + ranks_table(report.per_rank) +
        totals_line(nodes_before, job.model.graph, job.options.target));

    const bool met = check_expectations(expectations, report);
    const Stopwatch saving;
    if (for_onnxruntime_) job.model.graph = onnx::with_kernel_operators(std::move(job.model.graph), job.kernels.exact);
    if (met && !output_.empty()) save_model(job.model, output_);
    report.seconds = {job.seconds.rules, job.seconds.load, report.seconds.rewrite, saving.seconds()};
    if (!report_.empty()) write_file(report_, to_json(report));
    return met ? Status::done : Status::check_failed;
  }

 private:
  Job load_job() {
    if (!for_onnxruntime_) return model_.load();
    if (model_.target.empty()) model_.target = "cpu";
    if (model_.target != "cpu") {
      throw Error(
          fmt::format("--onnxruntime-kernels makes kernels for the CPU alone, not for {}", quote(model_.target)));
    }
    return model_.load(Purpose::onnxruntime);
  }

  /// Leaves the result in place of the job's graph.
  Report apply_pipeline(Job& job) const {
    blaming(model_.model, [&] { filter_.check(job.model.graph, job.rules); });
    RewriteOptions options = job.options;
    Trace trace(filter_, [](std::string_view line) { fmt::print(stderr, "{}\n", line); });
    if (trace_ || !filter_.rule.empty() || !filter_.at.empty()) options.observer = &trace;
    RewriteResult result = rewrite(std::move(job.model.graph), job.rules, options);
    if (options.observer != nullptr) fmt::print(stderr, "\n{}\n", trace.table());
    job.model.graph = std::move(result.graph);
    return std::move(result.report);
  }

  ModelFlags model_;
  std::string output_;
  std::string report_;
  std::vector<std::string> expected_;
  bool for_onnxruntime_ = false;
  bool trace_ = false;
  Trace::Filter filter_;
};

const Registered<Rewrite> rewrite_command;

}  // namespace
}  // namespace fusible::cli
