// Rewrites a toy IR: describe it to Fusible, rewrite, and replay the edits on it. Usage: embed toy.fuse

#include <algorithm>
#include <iostream>
#include <map>

#include <fusible/graph_builder.h>
#include <fusible/rewrite.h>

namespace {

/// Each instruction has one result, which goes by the instruction's id.
struct Instruction {
  std::string op;
  std::vector<std::uint64_t> operands;
  fusible::Attributes attributes;
};

struct Function {
  std::uint64_t parameters = 0;  // they have the first ids
  std::map<std::uint64_t, Instruction> instructions;
  std::uint64_t result = 0;
};

fusible::Graph describe(const Function& function, const fusible::Context& context) {
  fusible::GraphBuilder builder(context);
  std::map<std::uint64_t, fusible::ValueId> values;
  for (std::uint64_t id = 0; id < function.parameters; ++id) {
    values[id] =
        builder.input("p" + std::to_string(id), {fusible::DType::f32, {{fusible::Size::symbol("tokens"), 64}}});
  }
  for (const auto& [id, instruction] : function.instructions) {
    std::vector<fusible::ValueId> operands;
    for (const std::uint64_t operand : instruction.operands) operands.push_back(values.at(operand));
    values[id] = builder.add(instruction.op, operands, instruction.attributes, {.tag = id});
  }
  builder.output("result", values.at(function.result));
  return builder.finish();
}

void replay(const std::vector<fusible::Edit>& edits, Function& function) {
  const std::uint64_t first_added = function.instructions.rbegin()->first + 1;
  const auto id_of = [&](const fusible::HostValue& value) {
    return value.kind == fusible::HostValue::Kind::added ? first_added + value.owner : value.owner;
  };
  for (const fusible::Edit& edit : edits) {
    for (const auto& [from, to] : edit.replaced) {
      for (auto& [id, reader] : function.instructions) std::ranges::replace(reader.operands, id_of(from), id_of(to));
      if (function.result == id_of(from)) function.result = id_of(to);
    }
    for (const fusible::AddedOp& added : edit.added) {
      Instruction& instruction = function.instructions[first_added + added.id] = {added.op, {}, added.attributes};
      for (const fusible::HostValue& input : added.inputs) instruction.operands.push_back(id_of(input));
    }
    for (const std::uint64_t tag : edit.removed) function.instructions.erase(tag);
    for (const std::uint64_t id : edit.withdrawn) function.instructions.erase(first_added + id);
  }
}

std::string expression(const Function& function, std::uint64_t id) {
  if (id < function.parameters) return "p" + std::to_string(id);
  const Instruction& instruction = function.instructions.at(id);
  std::string arguments;
  for (const std::uint64_t operand : instruction.operands) arguments += ", " + expression(function, operand);
  for (const auto& [name, value] : instruction.attributes) arguments += ", " + name + "=" + fusible::to_string(value);
  return instruction.op + "(" + arguments.substr(2) + ")";
}

void print(const Function& function) {
  std::cout << function.instructions.size() << " instructions: " << expression(function, function.result) << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  fusible::Context context;
  context.define("is_droppable", [](std::string_view label) { return label != "keep"; });
  const fusible::RuleSet rules = context.load(argc > 1 ? argv[1] : "toy.fuse", {.standard_rules = false});

  Function function{.parameters = 2,
                    .instructions = {{2, {"toy::logistic", {0}, {}}},
                                     {3, {"toy::tag", {2}, {{"label", "debug"}}}},
                                     {4, {"toy::times", {3, 0}, {}}},
                                     {5, {"toy::times", {1, 4}, {}}},
                                     {6, {"toy::tag", {5}, {{"label", "keep"}}}}},
                    .result = 6};
  print(function);

  const fusible::Graph graph = describe(function, context);
  for (const fusible::Match& match : fusible::find_matches(graph, rules)) {
    std::cout << match.rule << " matches with label " << match["label"].string() << '\n';
  }
  replay(fusible::rewrite(graph, rules).edits, function);
  print(function);
} catch (const fusible::Error& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
