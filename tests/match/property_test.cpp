#include <algorithm>
#include <random>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "brute_force.h"
#include "fusible/graph_builder.h"
#include "fusible/graph_text.h"
#include "fusible/observer.h"
#include "fusible/rewrite.h"
#include "match/search.h"

namespace fusible {
namespace {

using brute_force::NodeSet;
using brute_force::Tree;

// Few operators and names, so that rules often fit.
class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  unsigned below(std::size_t count) { return engine_() % count; }
  template <class Item>
  Item among(const std::vector<Item>& items) {
    return items[below(items.size())];
  }
  Primitive primitive() {
    using enum Primitive;
    return among<Primitive>({add, add, mul, mul, sub, max, exp, tanh});
  }
  double literal() { return among<double>({3, 17}); }

 private:
  std::mt19937 engine_;
};

bool is_unary(Primitive primitive) { return primitive == Primitive::exp || primitive == Primitive::tanh; }

Graph random_graph(Dice& dice, const RuleSet& rules) {
  GraphBuilder builder(rules);
  std::vector<ValueId> values;
  for (const char* name : {"x", "y", "z"}) values.push_back(builder.input(name, {DType::f32, Shape{4}}));
  const auto recent = [&] { return values[values.size() - 1 - dice.below(std::min<std::size_t>(values.size(), 5))]; };
  while (values.size() < 40) {
    const Primitive primitive = dice.primitive();
    std::vector operands{recent()};
    if (dice.below(10) == 0) {
      operands[0] = builder.add("cast", {builder.add("cast", operands, {{"to", DType::f16}})}, {{"to", DType::f32}});
    }
    if (!is_unary(primitive))
      operands.push_back(dice.below(6) == 0 ? builder.scalar(dice.literal(), DType::f32) : recent());
    values.push_back(builder.add(to_string(primitive), operands));
  }
  for (const ValueId value : values) {
    if (builder.graph()[value].use_count() == 0) builder.output(fmt::format("out{}", value.index), value);
  }
  return builder.finish();
}

/// The first operand of each call leads to the name `a`, which so ties several roots together.
Tree random_tree(Dice& dice, int depth, bool leads_to_a, bool is_root) {
  if (depth == 0 || (!is_root && dice.below(3) == 0)) {
    if (leads_to_a) return {.name = "a"};
    if (dice.below(6) == 0) return {.kind = Tree::Kind::literal, .literal = dice.literal()};
    return {.name = dice.among<std::string>({"a", "b", "b", "c", "d"})};
  }
  if (!is_root && dice.below(5) == 0) {
    return {.kind = Tree::Kind::choice,
            .parts = {random_tree(dice, depth, leads_to_a, true), random_tree(dice, depth, leads_to_a, true)}};
  }
  Tree tree{.kind = !is_root && dice.below(4) == 0 ? Tree::Kind::optional_call : Tree::Kind::call,
            .primitive = dice.primitive(),
            .parts = {random_tree(dice, depth - 1, leads_to_a, false)}};
  if (!is_unary(tree.primitive)) tree.parts.push_back(random_tree(dice, std::min(depth - 1, 1), false, false));
  return tree;
}

/// Each choice becomes a pattern, which is added to `patterns`.
std::string text_of(const Tree& tree, std::string& patterns) {
  if (tree.kind == Tree::Kind::name) return tree.name;
  if (tree.kind == Tree::Kind::literal) return fmt::format("{}", tree.literal);
  std::vector<std::string> parts;
  for (const Tree& part : tree.parts) parts.push_back(text_of(part, patterns));
  if (tree.kind != Tree::Kind::choice) {
    return fmt::format("{}{}({})", to_string(tree.primitive), tree.kind == Tree::Kind::call ? "" : "?",
                       fmt::join(parts, ", "));
  }
  const std::string call = fmt::format("choice{}(a, b, c, d)", patterns.size());
  patterns += fmt::format("pattern {} = {}\n", call, fmt::join(parts, " | "));
  return call;
}

struct RandomRule {
  std::vector<Tree> lines;
  bool fuses = false;
  std::string text;
};

RandomRule random_rule(Dice& dice, int number) {
  RandomRule rule{.fuses = dice.below(2) == 0};
  const int roots = dice.below(4) == 0 ? 2 : 1;
  std::string match;
  for (int i = 0; i < roots; ++i) {
    rule.lines.push_back(random_tree(dice, 1 + static_cast<int>(dice.below(roots == 1 ? 3 : 2)), true, true));
    match += fmt::format("y{} = {} ", i, text_of(rule.lines.back(), rule.text));
  }
  rule.text += fmt::format("rule r{} {{ match {{ {}}} {} }}\n", number, match, rule.fuses ? "fuse" : "rewrite y0 -> a");
  return rule;
}

/// An observer turns the index's shortcuts off within a rule.
class Listener : public Observer {
  void on_event(const Graph&, const Event&) override {}
};

TEST(Matcher, FindsWhatBruteForceFinds) {
  std::size_t total = 0;
  for (int seed = 0; seed < 300; ++seed) {
    Dice dice(seed);
    const RandomRule rule = random_rule(dice, seed);
    const RuleSet rules = Context().load_text(rule.text, "random.fuse", {.standard_rules = false});
    for (int i = 0; i < 4; ++i) {
      const Graph graph = random_graph(dice, rules);
      Listener listener;
      std::multiset<NodeSet> found;
      for (const Match& match : find_matches(graph, rules, {.observer = i == 0 ? &listener : nullptr})) {
        found.emplace(match.nodes.begin(), match.nodes.end());
      }
      const std::set<NodeSet> expected = brute_force::matches(graph, rule.lines, rule.fuses);
      ASSERT_EQ(found, std::multiset(expected.begin(), expected.end())) << rule.text;
      total += found.size();
    }
  }
  EXPECT_GT(total, 1500) << "the rules should fit often enough to test something";
}

/// Only backtracking regroups a chain through a choice.
bool has_choice_in_chain(const Tree& tree) {
  const bool is_chain = tree.primitive == Primitive::add || tree.primitive == Primitive::mul;
  return std::ranges::any_of(tree.parts, [&](const Tree& part) {
    return (is_chain && !part.parts.empty() && part.kind != Tree::Kind::call) || has_choice_in_chain(part);
  });
}

/// A postponed term gives only its first match. So each must be right, and none may be lacking where a line can end.
std::size_t expect_one_at_each_root(const Graph& graph, const RuleSet& rules, const RandomRule& rule,
                                    double most_orders, Observer* observer) {
  const RuleId last{static_cast<std::uint32_t>(rules.program().rules.size() - 1)};
  const Pattern pattern = compile_pattern(rules.program(), last, most_orders);
  const Attributes options;
  Matcher matcher({.program = rules.program(), .graph = graph, .options = options, .observer = observer}, pattern);
  const std::map<NodeId, std::set<NodeSet>> expected = brute_force::matches_by_root(graph, rule.lines, rule.fuses);
  for (const NodeId node : graph.nodes()) {
    if (graph[node].primitive != rule.lines[0].primitive) continue;
    std::vector<Candidate> found;
    matcher.match_at(node, found);
    EXPECT_EQ(!found.empty(), expected.contains(node)) << rule.text << to_text(graph);
    for (const Candidate& match : found) {
      EXPECT_TRUE(expected.contains(node) && expected.at(node).contains({match.nodes.begin(), match.nodes.end()}))
          << rule.text << to_text(graph);
    }
  }
  return pattern.has_postponed ? expected.size() : 0;
}

TEST(Matcher, PostponingEveryTermLosesNoMatch) {
  std::size_t total = 0;
  for (int seed = 0; seed < 300 && !HasFailure(); ++seed) {
    Dice dice(seed);
    const RandomRule rule = random_rule(dice, seed);
    if (std::ranges::any_of(rule.lines, has_choice_in_chain)) continue;
    const RuleSet rules = Context().load_text(rule.text, "random.fuse", {.standard_rules = false});
    for (int i = 0; i < 4; ++i) {
      Listener listener;
      total += expect_one_at_each_root(random_graph(dice, rules), rules, rule, 1, i == 0 ? &listener : nullptr);
    }
  }
  EXPECT_GT(total, 400) << "the rules should fit often enough to test something";
}

/// Joins the items in a random tree.
template <class Item, class Join>
Item joined(Dice& dice, std::vector<Item> items, Join join) {
  while (items.size() > 1) {
    const auto left = items.begin() + dice.below(items.size() - 1);
    left[0] = join(left[0], left[1]);
    items.erase(left + 1);
  }
  return items[0];
}

/// Some of its partial sums are read again, and some terms twice.
Graph random_sum(Dice& dice, const RuleSet& rules) {
  GraphBuilder builder(rules);
  std::vector<ValueId> inputs;
  for (const char* name : {"p", "q", "r", "s", "t"}) inputs.push_back(builder.input(name, {DType::f32, Shape{4}}));
  std::vector<ValueId> terms(5 + dice.below(4));
  for (ValueId& term : terms) {
    const auto primitive = dice.among<Primitive>({Primitive::exp, Primitive::mul});
    std::vector operands{dice.among(inputs), dice.among(inputs)};
    operands.resize(is_unary(primitive) ? 1 : 2);
    term = builder.add(to_string(primitive), operands);
  }
  builder.output("y", joined(dice, terms, [&](ValueId a, ValueId b) {
                   const ValueId sum = builder.add("add", {a, b});
                   if (dice.below(8) == 0) builder.output(fmt::format("out{}", sum.index), sum);
                   return sum;
                 }));
  return builder.finish();
}

TEST(Matcher, RegroupsAPostponedSumAsBruteForceDoes) {
  std::size_t total = 0;
  for (int seed = 0; seed < 60 && !HasFailure(); ++seed) {
    Dice dice(seed);
    int names = 0;
    const auto name = [&] { return Tree{.name = dice.below(4) == 0 ? "shared" : fmt::format("n{}", ++names)}; };
    std::vector<Tree> leaves(4 + dice.below(2));
    for (Tree& leaf : leaves) {
      leaf = dice.among<Tree>({name(),
                               {.kind = Tree::Kind::call, .primitive = Primitive::exp, .parts = {name()}},
                               {.kind = Tree::Kind::call, .primitive = Primitive::mul, .parts = {name(), name()}}});
    }
    RandomRule rule{.fuses = true};
    rule.lines = {joined(dice, leaves, [](const Tree& a, const Tree& b) {
      return Tree{.kind = Tree::Kind::call, .primitive = Primitive::add, .parts = {a, b}};
    })};
    rule.text = fmt::format("rule r {{ match y = {} fuse }}", text_of(rule.lines[0], rule.text));
    const RuleSet rules = Context().load_text(rule.text, "random.fuse", {.standard_rules = false});
    for (int i = 0; i < 3; ++i) total += expect_one_at_each_root(random_sum(dice, rules), rules, rule, 1, nullptr);
  }
  EXPECT_GT(total, 40) << "the rules should fit often enough to test something";
}

/// The step, with `before` for its name `a`. Its other names are its own, but for `b`, which all steps share.
Tree step_after(Tree step, const Tree& before, int number) {
  if (step.name == "a") return before;
  if (!step.name.empty() && step.name != "b") step.name += std::to_string(number);
  for (Tree& part : step.parts) part = step_after(part, before, number);
  return step;
}

std::size_t count_name(const Tree& tree, const std::string& name) {
  std::size_t count = tree.name == name ? 1 : 0;
  for (const Tree& part : tree.parts) count += count_name(part, name);
  return count;
}

TEST(Matcher, FindsTheLongestChainOfStepsThatBruteForceFindsWrittenOut) {
  std::size_t longer_than_one = 0;
  for (int seed = 0; seed < 200; ++seed) {
    Dice dice(seed);
    const Tree step = random_tree(dice, 1, true, true);
    if (count_name(step, "a") > 1) continue;
    std::string text;
    text += fmt::format("rule r {{ match y = ({} for c, d, _ in _, _, steps from a = x) rewrite y -> x }}",
                        text_of(step, text));
    const RuleSet rules = Context().load_text(text, "random.fuse", {.standard_rules = false});
    const Graph graph = random_graph(dice, rules);

    std::map<NodeId, std::size_t> expected;
    Tree chain{.name = "x"};
    for (int length = 1; length == 1 || !brute_force::matches(graph, {chain}, false).empty(); ++length) {
      chain = step_after(step, chain, length);
      for (const auto& [root, sets] : brute_force::matches_by_root(graph, {chain}, false)) expected[root] = length;
    }
    std::map<NodeId, std::size_t> found;
    for (const Match& match : find_matches(graph, rules)) {
      found[match.nodes.back()] = std::max(found[match.nodes.back()], match["steps"].list().size());
    }
    ASSERT_EQ(found, expected) << text << to_text(graph);
    for (const auto& [root, length] : found) longer_than_one += length > 1 ? 1 : 0;
  }
  EXPECT_GT(longer_than_one, 100) << "the rules should fit often enough to test something";
}

/// Copies of one random block in a row, which all read one table. Now and then a copy differs in one respect.
Graph random_layers(Dice& dice, const RuleSet& rules) {
  GraphBuilder builder(rules);
  const ValueId table = builder.input("table", {DType::f32, Shape{4}});
  ValueId x = builder.input("x", {DType::f32, Shape{4}});
  const unsigned block = dice.below(1'000'000);
  for (int layer = 0; layer < 20; ++layer) {
    Dice same(block);
    const auto slips = [&] { return dice.below(120) == 0; };
    const Shape shape = slips() ? Shape{1} : Shape{4};
    std::vector values{x, table, builder.input(fmt::format("w{}", layer), {DType::f32, shape})};
    while (values.size() < 12) {
      const Primitive primitive = same.primitive();
      std::vector operands{values.back(), same.among(values)};
      if (same.below(4) == 0) operands[0] = same.among(values);
      if (same.below(6) == 0) operands[1] = builder.scalar(same.literal() + (slips() ? 1 : 0), DType::f32);
      if (same.below(8) == 0)
        operands[0] =
            builder.add("cast", {builder.add("cast", {operands[0]}, {{"to", DType::f16}})}, {{"to", DType::f32}});
      if (slips()) operands[1] = dice.among(values);
      operands.resize(is_unary(primitive) ? 1 : 2);
      values.push_back(builder.add(to_string(primitive), operands));
    }
    for (const ValueId value : values) {
      if (builder.graph()[value].use_count() == 0 || slips())
        builder.output(fmt::format("out{}_{}", layer, value.index), value);
    }
    x = values.back();
  }
  return builder.finish();
}

TEST(SearchMemo, GivesWhatASearchAtEveryNodeGives) {
  std::size_t total = 0;
  for (int seed = 0; seed < 40; ++seed) {
    Dice dice(seed);
    std::string text;
    std::vector<RuleId> ids;
    for (int number = 0; number < 12; ++number) {
      const auto guard =
          dice.among<std::string>({"", "", "where users(a) < 3", "where count(a) > 1", "where not is_static(a)"});
      std::string match;
      const int roots = dice.below(3) == 0 ? 2 : 1;
      for (int root = 0; root < roots; ++root)
        match += fmt::format("y{} = {} ", root,
                             text_of(random_tree(dice, 1 + static_cast<int>(dice.below(2)), true, true), text));
      text += fmt::format("rule r{} {{ match {{ {}}} {} fuse }}\n", number, match, guard);
    }
    const RuleSet rules = Context().load_text(text, "random.fuse", {.standard_rules = false});
    for (RuleId id{0}; id.index < rules.program().rules.size(); ++id.index) ids.push_back(id);
    for (int i = 0; i < 3; ++i) {
      const Graph graph = random_layers(dice, rules);
      const Attributes options;
      const auto search = [&](bool everywhere) {
        std::vector<std::tuple<std::string, std::vector<NodeId>, std::vector<NodeId>, std::vector<DefinitionId>>> found;
        const MatchContext context{
            .program = rules.program(), .graph = graph, .options = options, .wants_variables = everywhere};
        for (const Candidate& match : find_candidates(context, rules.index(), ids).unpacked())
          found.emplace_back(match.rule().name, match.nodes, match.roots, match.uses);
        return found;
      };
      const auto expected = search(true);
      ASSERT_TRUE(search(false) == expected) << text << to_text(graph);
      total += expected.size();
    }
  }
  EXPECT_GT(total, 10'000) << "the rules should fit often enough to test something";
}

}  // namespace
}  // namespace fusible
