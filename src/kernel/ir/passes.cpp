#include "kernel/ir/passes.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <ranges>
#include <utility>
#include <vector>

namespace fusible::kernel {
namespace {

// A statement's variables, leaving out those of a body that it holds.
struct Flow {
  Var result;  // none for a statement that is there for its effect
  std::vector<Var> operands;
};

Flow flow_of(const Statement& statement) {
  const auto& held = statement.held;
  Flow flow;
  if (const auto* assign = std::get_if<Assign>(&held)) flow = {assign->result, assign->operands};
  if (const auto* pick = std::get_if<Pick>(&held)) flow = {pick->result, pick->sources};
  if (const auto* read = std::get_if<Read>(&held)) {
    flow = {read->result, {read->address.offset, read->address.guard, read->prefetches}};
  }
  if (const auto* write = std::get_if<Write>(&held)) {
    flow.operands = {write->value, write->address.offset, write->address.guard};
  }
  if (const auto* copy = std::get_if<Copy>(&held))
    flow.operands = {copy->from.offset, copy->from.guard, copy->to.offset};
  if (const auto* await = std::get_if<Await>(&held)) {
    for (const Address& address : await->upcoming)
      flow.operands.insert(flow.operands.end(), {address.offset, address.guard});
  }
  if (const auto* check = std::get_if<CheckIndex>(&held)) flow.operands = {check->is_in_range};
  if (const auto* update = std::get_if<Update>(&held)) flow.operands = {update->variable, update->value};
  if (const auto* loop = std::get_if<Loop>(&held)) flow.operands = {loop->count};
  if (const auto* branch = std::get_if<If>(&held)) flow.operands = {branch->condition};
  if (const auto* mainloop = std::get_if<Mainloop>(&held)) flow.operands = mainloop->sizes;
  std::erase(flow.operands, Var{});
  return flow;
}

template <class AnyStatement>
auto* inner_body(AnyStatement& statement) {
  auto* loop = std::get_if<Loop>(&statement.held);
  auto* branch = std::get_if<If>(&statement.held);
  auto* function = std::get_if<Function>(&statement.held);
  if (function != nullptr) return &function->body;
  return loop != nullptr ? &loop->body : branch != nullptr ? &branch->body : nullptr;
}

void remove_unused(Body& body, std::vector<bool>& used) {
  Body kept;
  for (Statement& statement : body | std::views::reverse) {
    const auto* function = std::get_if<Function>(&statement.held);
    if (function != nullptr && function->result) used[function->result.index] = true;
    if (Body* inner = inner_body(statement)) remove_unused(*inner, used);
    const Flow flow = flow_of(statement);
    if (flow.result && !used[flow.result.index]) continue;
    for (const Var operand : flow.operands) used[operand.index] = true;
    kept.push_back(std::move(statement));
  }
  std::ranges::reverse(kept);
  body = std::move(kept);
}

// Whether the result depends on where the statement stands.
bool is_pinned(const Statement& statement) {
  if (const auto* read = std::get_if<Read>(&statement.held)) return read->address.is_shared;
  const auto* assign = std::get_if<Assign>(&statement.held);
  return assign != nullptr && (assign->op == Op::copy || assign->op == Op::shuffle_xor);
}

void issue_reads_first(Body& body, std::size_t variables) {
  std::vector<bool> pinned(variables);
  for (Statement& statement : body) {
    if (Body* inner = inner_body(statement)) issue_reads_first(*inner, variables);
    const Flow flow = flow_of(statement);
    if (!flow.result) continue;
    pinned[flow.result.index] =
        is_pinned(statement) || std::ranges::any_of(flow.operands, [&](Var operand) { return pinned[operand.index]; });
  }
  std::vector<bool> early(variables);
  for (const Statement& statement : body | std::views::reverse) {
    const Flow flow = flow_of(statement);
    if (std::holds_alternative<Read>(statement.held) && !pinned[flow.result.index]) early[flow.result.index] = true;
    if (!flow.result || !early[flow.result.index]) continue;
    for (const Var operand : flow.operands) early[operand.index] = true;
  }
  std::ranges::stable_partition(body, [&](const Statement& statement) {
    const Var result = flow_of(statement).result;
    return result && early[result.index];
  });
}

void await_inputs(const Kernel& kernel, Body& body) {
  std::vector<bool> waits(kernel.variables.size());
  const auto is_ready = [&](Var var) { return !var || (!waits[var.index] && kernel.type(var).lanes == 1); };
  Body before;
  Body after;
  Await await;
  for (Statement& statement : body) {
    const Flow flow = flow_of(statement);
    const bool is_early = flow.result && !is_pinned(statement) && std::ranges::all_of(flow.operands, is_ready);
    const auto* read = std::get_if<Read>(&statement.held);
    if (is_early && read != nullptr && read->prefetches)
      await.upcoming.emplace_back(read->address).guard = read->prefetches;
    if (flow.result) waits[flow.result.index] = !is_early || read != nullptr;
    (flow.result && !waits[flow.result.index] ? before : after).push_back(std::move(statement));
  }
  before.push_back({std::move(await)});
  std::ranges::move(after, std::back_inserter(before));
  body = std::move(before);
}

void copy_asynchronously(Body& outer) {
  for (Statement& statement : outer) {
    if (auto* nest = std::get_if<If>(&statement.held)) copy_asynchronously(nest->body);
    if (!std::holds_alternative<Function>(statement.held)) continue;
    Body& body = *inner_body(statement);
    const auto* write = body.empty() ? nullptr : std::get_if<Write>(&body.back().held);
    if (write == nullptr || !write->address.is_shared) continue;
    const auto source = std::ranges::find(body, write->value, [](const Statement& one) { return flow_of(one).result; });
    const auto* read = source == body.end() ? nullptr : std::get_if<Read>(&source->held);
    if (read != nullptr && read->address.alignment == 16) body.back() = {Copy{read->address, write->address}};
  }
}

class Pipeliner {
 public:
  explicit Pipeliner(Kernel& kernel) : kernel_(&kernel) {}

  void run(Body& body) {
    Body made;
    for (Statement& statement : body) {
      if (Body* inner = inner_body(statement)) run(*inner);
      if (auto* loop = std::get_if<Loop>(&statement.held)) pipeline(*loop, made);
      made.push_back(std::move(statement));
    }
    body = std::move(made);
  }

 private:
  static bool is_ahead(const Statement& statement) {
    const auto* read = std::get_if<Read>(&statement.held);
    return read != nullptr && read->prefetches;
  }

  Var add(Variable variable) {
    kernel_->variables.push_back(variable);
    return {static_cast<std::uint32_t>(kernel_->variables.size() - 1)};
  }
  Var literal(DType dtype, std::uint64_t bits) { return add({Variable::Kind::literal, {dtype}, bits}); }
  Var assign(Body& body, Type type, Op op, std::vector<Var> operands) {
    const Var result = add({.type = type});
    body.push_back({Assign{result, op, std::move(operands)}});
    return result;
  }

  // If the loop has that turn, its reads go to the variables that hold them.
  void read_turn(const Loop& loop, Var turn, const std::map<Var, Var>& held, Body& to) {
    If guarded{assign(to, {DType::boolean}, Op::less, {turn, loop.count})};
    std::map<Var, Var> renamed{{loop.counter, turn}};
    const auto rename = [&](Var& var) { var = renamed.contains(var) ? renamed.at(var) : var; };
    for (Statement statement : loop.body) {
      const Var result = flow_of(statement).result;
      if (!result || is_pinned(statement)) continue;
      renamed[result] = add((*kernel_)[result]);
      if (auto* own = std::get_if<Assign>(&statement.held)) {
        rename(own->result);
        std::ranges::for_each(own->operands, rename);
      } else if (auto* pick = std::get_if<Pick>(&statement.held)) {
        rename(pick->result);
        std::ranges::for_each(pick->sources, rename);
      } else if (auto* read = std::get_if<Read>(&statement.held)) {
        for (Var* var : {&read->result, &read->address.offset, &read->address.guard}) rename(*var);
        read->prefetches = {};
      }
      guarded.body.push_back(std::move(statement));
    }
    for (const auto& [result, variable] : held) guarded.body.push_back({Update{variable, renamed.at(result)}});
    to.push_back({std::move(guarded)});
  }

  void pipeline(Loop& loop, Body& before) {
    std::map<Var, Var> held;
    for (const Statement& statement : loop.body) {
      if (!is_ahead(statement)) continue;
      const Type type = kernel_->type(flow_of(statement).result);
      held[flow_of(statement).result] = assign(before, type, Op::copy, {literal(type.dtype, 0)});
    }
    if (held.empty()) return;
    const Type counter = kernel_->type(loop.counter);
    read_turn(loop, literal(counter.dtype, 0), held, before);
    Body body;
    for (const auto& [result, variable] : held) body.push_back({Assign{result, Op::copy, {variable}}});
    read_turn(loop, assign(body, counter, Op::add, {loop.counter, literal(counter.dtype, 1)}), held, body);
    std::erase_if(loop.body, is_ahead);
    std::ranges::move(loop.body, std::back_inserter(body));
    loop.body = std::move(body);
  }

  Kernel* kernel_;
};

class Liveness {
 public:
  explicit Liveness(const Kernel& kernel) : kernel_(&kernel) {}

  int peak(const Body& body) {
    int most = 0;
    for (const Statement& statement : body | std::views::reverse) {
      if (const Body* inner = inner_body(statement)) most = std::max(most, peak(*inner));
      const Flow flow = flow_of(statement);
      if (const auto defined = live_.find(flow.result); defined != live_.end()) {
        total_ -= defined->second;
        live_.erase(defined);
      }
      for (const Var operand : flow.operands) {
        if (live_.emplace(operand, registers(operand)).second) total_ += registers(operand);
      }
      most = std::max(most, total_);
    }
    return most;
  }

 private:
  // Truths have registers of their own, and addresses are mostly one base and a constant.
  [[nodiscard]] int registers(Var var) const {
    const Variable& variable = (*kernel_)[var];
    if (variable.kind != Variable::Kind::local || variable.type.dtype == DType::boolean) return 0;
    if (variable.type.lanes == 1) return 1;
    return (variable.type.lanes * bit_width(variable.type.dtype) + 31) / 32;
  }

  const Kernel* kernel_;
  std::map<Var, int> live_;
  int total_ = 0;
};

}  // namespace

void remove_unused(Kernel& kernel) {
  std::vector<bool> used(kernel.variables.size());
  remove_unused(kernel.body, used);
}

void issue_reads_first(Kernel& kernel) { issue_reads_first(kernel.body, kernel.variables.size()); }

void await_inputs(Kernel& kernel, bool has_several_nests) {
  if (!has_several_nests) return await_inputs(kernel, kernel.body);
  for (Statement& statement : kernel.body) {
    if (auto* nest = std::get_if<If>(&statement.held)) await_inputs(kernel, nest->body);
  }
}

void copy_asynchronously(Kernel& kernel) { copy_asynchronously(kernel.body); }

void pipeline_reads(Kernel& kernel) { Pipeliner(kernel).run(kernel.body); }

int live_registers(const Kernel& kernel) { return Liveness(kernel).peak(kernel.body); }

}  // namespace fusible::kernel
