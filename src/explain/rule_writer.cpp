#include "explain/rule_writer.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "fusible/graph_text.h"
#include "graph/primitives.h"
#include "lang/interpret.h"
#include "lang/node_printer.h"
#include "match/signature.h"
#include "rewrite/change.h"
#include "rewrite/pipeline.h"
#include "rewrite/reload.h"
#include "support/names.h"
#include "support/text.h"

namespace fusible {
namespace {

/// A value whose expression is wider than this gets a line of its own.
constexpr std::size_t widest_inline = 48;

/// An expression, with how tightly it binds.
struct Phrase {
  enum Binding : std::uint8_t { sum, product, atom };
  std::string text;
  Binding binding = atom;

  [[nodiscard]] std::string within(int least) const { return binding >= least ? text : "(" + text + ")"; }
};

class RuleWriter {
 public:
  RuleWriter(const Program& program, const Graph& graph, const RuleHeading& heading)
      : program_(program), graph_(graph), heading_(heading), phrases_(graph.value_slots()) {
    for (const auto& [name, option] : program.options) names_.insert(name);
    find_distinguishing_views();
  }

  std::string write() && {
    for (const GraphInput& input : graph_.inputs()) phrases_[input.value.index] = {new_name(input.value)};
    for (const NodeId node : graph_.nodes()) write_node(graph_[node]);
    const std::string match =
        lines_.size() == 1 ? lines_[0] : fmt::format("{{\n    {}\n  }}", fmt::join(lines_, "\n    "));
    return fmt::format("{}rule {}{} {{\n  match {}\n  fuse\n}}", declarations_, name_text(heading_.name),
                       heading_.priority != 0 ? fmt::format(" priority {}", heading_.priority) : "", match);
  }

 private:
  /// The user's name if it is a plain word, else its last word, else a letter.
  std::string new_name(ValueId value) {
    constexpr std::size_t longest = 24;
    const std::string given = heading_.keeps_names ? graph_[value].name : "";
    const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    std::string stem(std::find_if_not(given.rbegin(), given.rend(), is_word).base(), given.end());
    if (stem.empty() || stem.size() > longest || name_text(stem) != stem) {
      for (const char letter : std::string_view(graph_[value].producer ? "yzuvwpqrst" : "xabcdefghijklmn")) {
        if (stem = letter; !names_.contains(stem)) break;
      }
    }
    return unused_name(stem);
  }

  std::string unused_name(const std::string& stem) {
    std::string name = stem;
    for (int number = 2; !names_.insert(name).second; ++number) name = fmt::format("{}_{}", stem, number);
    return name;
  }

  /// Whether something that the rule spells out reads the value. If not, it is a root.
  [[nodiscard]] bool is_read(ValueId value) const { return !graph_[value].users.empty(); }

  /// How often the rule mentions the value, which may be through views that it leaves out.
  [[nodiscard]] std::size_t mentions(ValueId value) const {
    auto count = static_cast<std::size_t>(graph_[value].output_count);
    for (const NodeId user : graph_[value].users)
      count += is_left_out(graph_[user]) ? mentions(graph_[user].outputs[0]) : 1;
    return count;
  }

  /// A `fuse` rule looks through these by itself.
  [[nodiscard]] bool is_skipped(const Node& node) const {
    return (bit(node.primitive) & skippable) != 0 && is_read(node.outputs[0]);
  }

  [[nodiscard]] bool is_left_out(const Node& node) const {
    return is_skipped(node) && !distinguishing_views_.contains(node.outputs[0]);
  }

  /// Whether each element of the result is the operand's at that place.
  [[nodiscard]] bool keeps_elements(const Node& view) const {
    return view.primitive == Primitive::broadcast ||
           (view.primitive == Primitive::cast &&
            converts_exactly(graph_.type(view.inputs[0]).dtype, graph_.type(view.outputs[0]).dtype));
  }

  /// Finds the views that must be written out although a `fuse` rule looks through them: those by which two uses of a
  /// value differ. `x - transpose(x)` must not print as `x - x`.
  void find_distinguishing_views() {
    const auto behind = [&](ValueId value, bool any_view) {
      for (const Node* view = graph_.producer(value);
           view != nullptr && is_skipped(*view) && (any_view || keeps_elements(*view)); view = graph_.producer(value))
        value = view->inputs[0];
      return value;
    };
    std::map<ValueId, std::set<ValueId>> views_by_value;
    for (const NodeId node : graph_.nodes()) {
      for (const ValueId input : graph_[node].inputs) {
        if (input && !is_skipped(graph_[node])) views_by_value[behind(input, true)].insert(behind(input, false));
      }
    }
    for (const auto& [value, views] : views_by_value) {
      if (views.size() > 1) distinguishing_views_.insert(views.begin(), views.end());
    }
  }

  void write_node(const Node& node) {
    const ValueId result = node.outputs[0];
    if (is_left_out(node)) {
      phrases_[result.index] = phrases_[node.inputs[0].index];
    } else if (is_generated(node)) {
      const Datum* splat = splat_value(graph_, result);
      const bool is_number = splat != nullptr && (splat->get_if<double>() != nullptr ||
                                                  (splat->get_if<Size>() != nullptr && splat->size().is_constant()));
      phrases_[result.index] = {is_number ? literal_text(graph_, result) : new_name(result)};
    } else if (Phrase phrase = node.op.empty() ? primitive_phrase(node) : foreign_phrase(node);
               node.outputs.size() == 1 && is_read(result) && mentions(result) == 1 &&
               phrase.text.size() <= widest_inline) {
      phrases_[result.index] = std::move(phrase);
    } else {
      std::vector<std::string> targets;
      for (const ValueId output : node.outputs) targets.push_back((phrases_[output.index] = {new_name(output)}).text);
      lines_.push_back(fmt::format("{} = {}", fmt::join(targets, ", "), phrase.text));
    }
  }

  [[nodiscard]] std::vector<std::string> operand_texts(const Node& node) const {
    std::vector<std::string> texts;
    texts.reserve(node.inputs.size());
    for (const ValueId input : node.inputs) texts.push_back(input ? phrases_[input.index].text : "none");
    return texts;
  }

  Phrase primitive_phrase(const Node& node) {
    using enum Primitive;
    if (const std::string_view symbol = infix_symbol(node.primitive); !symbol.empty()) {
      const Phrase::Binding binding = node.primitive == add || node.primitive == sub ? Phrase::sum : Phrase::product;
      return {fmt::format("{} {} {}", phrases_[node.inputs[0].index].within(binding), symbol,
                          phrases_[node.inputs[1].index].within(binding + 1)),
              binding};
    }
    std::vector<std::string> arguments = operand_texts(node);
    if (node.primitive == concat) arguments = {fmt::format("[{}]", fmt::join(arguments, ", "))};
    if (node.primitive == transpose) arguments.push_back(to_string(node.attributes["perm"]));
    if (node.primitive == reshape && is_read(node.outputs[0])) arguments.push_back(unused_name("new_shape"));
    // Sizes are left free, so that the rule fits other shapes too.
    for (const AttributeInfo& attribute : info(node.primitive).attributes) {
      const Datum& held = node.attributes[attribute.name];
      const bool is_size = held.get_if<Size>() != nullptr && !attribute.is_axis;
      if (attribute.fallback ? held == *attribute.fallback : !attribute.is_axis && held.get_if<DType>() == nullptr)
        continue;
      arguments.push_back(
          fmt::format("{}={}", attribute.name, is_size && attribute.name != "step" ? "_" : to_string(held)));
    }
    return {call_text(to_string(node.primitive), std::move(arguments))};
  }

  Phrase foreign_phrase(const Node& node) {
    const std::vector<std::string> operands = operand_texts(node);
    const auto known = program_.callable.find(node.op);
    if (known == program_.callable.end()) {
      declare(node);
      return {call_text(name_text(node.op), operands, node.attributes)};
    }
    const Definition& op = program_[known->second];
    std::vector<std::string> arguments;
    for (std::size_t i = 0; i < op.parameters.size(); ++i) {
      const std::string& name = op.parameters[i].name;
      const std::optional<std::size_t> position = input_position(op, i);
      if (position && *position < operands.size()) arguments.push_back(name_text(name) + "=" + operands[*position]);
      if (const Datum* held = node.attributes.find(name)) arguments.push_back(name_text(name) + "=" + to_string(*held));
    }
    return {call_text(name_text(node.op), std::move(arguments))};
  }

  void declare(const Node& node) {
    if (!declared_.insert(node.op).second) return;
    std::vector<std::string> parameters;
    for (std::size_t i = 0; i < node.inputs.size(); ++i)
      parameters.push_back(fmt::format("input_{}{}", i, node.inputs[i] ? "" : " = none"));
    for (const auto& [name, held] : node.attributes) parameters.push_back(name_text(name) + ": any");
    std::vector<std::string> results;
    for (const ValueId output : node.outputs) results.push_back(to_string(TensorType{graph_.type(output).dtype}));
    declarations_ += fmt::format("extern op {}({}) -> {}\n\n", name_text(node.op), fmt::join(parameters, ", "),
                                 fmt::join(results, ", "));
  }

  const Program& program_;
  const Graph& graph_;
  const RuleHeading& heading_;
  std::vector<Phrase> phrases_;  // by value
  std::set<ValueId> distinguishing_views_;
  std::set<std::string> names_;
  std::vector<std::string> lines_;
  std::set<std::string> declared_;
  std::string declarations_;
};

}  // namespace

Graph subgraph_of(const Graph& graph, std::span<const NodeId> nodes) {
  Graph part;
  part.facts = graph.facts;
  std::map<ValueId, ValueId> copies;
  const auto copy = [&](Node node) {
    for (ValueId& input : node.inputs) input = input ? copies.at(input) : input;
    for (ValueId& output : node.outputs) {
      const ValueId original = output;
      output = copies[original] = part.add_value(graph.type(original));
      part.set_name(output, graph[original].name);
    }
    node.source = {};
    part.insert(std::move(node));
  };
  for (const NodeId node : nodes) {
    for (const ValueId input : graph[node].inputs) {
      if (!input || copies.contains(input)) continue;
      if (const Node* producer = graph.producer(input); producer != nullptr && is_generated(*producer)) {
        copy(*producer);
      } else {
        copies[input] = part.add_input(plain_name(graph, input), graph.type(input));
      }
    }
    copy(graph[node]);
  }
  for (const NodeId node : nodes) {
    for (const ValueId output : graph[node].outputs) {
      const std::size_t inner_uses = part[copies.at(output)].users.size();
      if (inner_uses == 0 || graph[output].use_count() > inner_uses)
        part.add_output(plain_name(part, copies.at(output)), copies.at(output));
    }
  }
  return part;
}

std::string write_rule(const Program& program, const Graph& graph, const RuleHeading& heading) {
  std::string text = RuleWriter(program, graph, heading).write();
  if (const std::optional<LatePass>& pass = heading.pass) {
    text += fmt::format("\n\npipeline {} {{\n  pass {} after {} {{ {} }}\n}}", name_text(pass->pipeline),
                        name_text(pass->name), name_text(pass->after), name_text(heading.name));
  }
  return text;
}

std::string write_tested_rule(const RuleSet& rules, const Graph& graph, const RuleHeading& heading,
                              const std::string& title) {
  std::string text = write_rule(rules.program(), graph, heading);
  const RuleSet extended = with_edit(rules, {}, text);
  RewriteOptions options;
  if (heading.pass && heading.pass->pipeline != extended.program().pipelines[0].name)
    options.pipeline = heading.pass->pipeline;
  for (Report report; (report = run_pipeline(graph, extended, options).report).count(heading.name) != 1;) {
    if (report.matches.empty() || report.matches[0].rule == heading.name)
      throw Error("these nodes cannot be fused as one region");
    options.disabled.push_back(report.matches[0].rule);
  }
  text += fmt::format("\n\ntest {} {{\n  ", quote(title));
  const std::string file = to_text(graph);
  for (const char c : std::string_view(file).substr(file.find("graph"))) text += c == '\n' ? "\n  " : std::string(1, c);
  if (!options.pipeline.empty()) text += fmt::format("pipeline {}\n  ", name_text(options.pipeline));
  for (const std::string& rule : options.disabled) text += fmt::format("disable {}\n  ", name_text(rule));
  return text + fmt::format("expect {}: 1\n}}\n", name_text(heading.name));
}

std::string unused_rule_name(const Program& program, const std::string& name) {
  std::string unused = name;
  for (int number = 2; std::ranges::count(program.rules, unused, &Rule::name) != 0; ++number)
    unused = fmt::format("{}_{}", name, number);
  return unused;
}

}  // namespace fusible
