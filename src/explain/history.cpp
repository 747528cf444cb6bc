#include "explain/history.h"

#include <algorithm>
#include <map>
#include <utility>

#include "rewrite/pipeline.h"
#include "rewrite/settings.h"

namespace fusible {
namespace {

class Recorder : public Observer {
 public:
  Recorder(const Program& program, const RewriteOptions& options) : passes_(chosen_passes(program, options)) {
    for (std::uint32_t i = 0; i < program.rules.size(); ++i) rules_.emplace(program.rules[i].name, RuleId{i});
  }

  [[nodiscard]] bool wants_steps() const override { return false; }

  void on_event(const Graph& graph, const Event& event) override {
    if (history_.stages.empty() || history_.stages.back().pass->name != event.pass) {
      const std::shared_ptr<const Graph> now = end_stage(graph);
      history_.stages.push_back({.pass = &*std::ranges::find(passes_, event.pass, &Pass::name), .before = now});
    }
    if (event.kind == Event::Kind::pass_off) history_.stages.back().off = {.message = event.detail, .span = event.span};
    if (!event.node) return;
    changed_ = changed_ || event.kind == Event::Kind::applied;
    history_.outcomes.push_back(
        {event.kind, rules_.at(event.rule), history_.stages.size() - 1, event.node, event.nodes, event.detail});
  }

  History finish(RewriteResult result) && {
    if (!history_.stages.empty() && history_.stages.back().pass->repeat) end_stage(result.graph);
    history_.takers.resize(result.graph.node_slots());
    for (const History::Outcome& outcome : history_.outcomes) {
      for (const NodeId node : outcome.nodes) {
        if (outcome.kind == Event::Kind::applied && history_.taker(node) == nullptr)
          history_.takers[node.index] = &outcome;
      }
    }
    history_.result = std::move(result);
    return std::move(history_);
  }

 private:
  std::shared_ptr<const Graph> end_stage(const Graph& graph) {
    if (history_.stages.empty()) return std::make_shared<const Graph>(graph);
    History::Stage& stage = history_.stages.back();
    stage.after = std::exchange(changed_, false) ? std::make_shared<const Graph>(graph) : stage.before;
    return stage.after;
  }

  std::span<const Pass> passes_;
  std::map<std::string_view, RuleId> rules_;
  History history_;
  bool changed_ = false;
};

}  // namespace

History replay(const Graph& graph, const RuleSet& rules, const RewriteOptions& options) {
  Recorder recorder(rules.program(), options);
  RewriteOptions observed = options;
  observed.observer = &recorder;
  RewriteResult result = run_pipeline(graph, rules, observed);
  return std::move(recorder).finish(std::move(result));
}

}  // namespace fusible
