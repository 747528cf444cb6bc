// Loading and checking rules, and rewriting.
#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <nanobind/stl/tuple.h>

#include "fusible/conflicts.h"
#include "long_call.h"
#include "rewrite/pipeline.h"
#include "rewrite/reload.h"
#include "rewrite/run_test.h"
#include "runtime/policy_check.h"
#include "settings.h"
#include "support/text.h"
#include "syntax/format.h"
#include "syntax/parse.h"

namespace fusible::python {
namespace {

using namespace nb::literals;
using Files = std::vector<std::filesystem::path>;
/// Gives the `extern op` for a foreign operator, if the host knows it.
using Declare = std::function<std::optional<std::string>(std::string_view name)>;
/// Gives the reason why the host does not want a region, if there is one.
using HostCheck = std::function<std::optional<std::string>(Graph region)>;

/// A tensor reaches a Python function as its type.
HostFunction from_callable(std::string name, nb::handle callable) {
  const std::shared_ptr<nb::object> held(new nb::object(nb::borrow(callable)), [](nb::object* object) {
    const nb::gil_scoped_acquire lock;
    delete object;
  });
  return [name = std::move(name), held](const Graph& graph, std::span<const Datum> given) {
    const nb::gil_scoped_acquire lock;
    const auto type_of = [&](ValueId value) { return nb::cast(graph.type(value), nb::rv_policy::copy); };
    const nb::object arguments = to_python(Datum::List(given.begin(), given.end()), type_of);
    std::optional<Datum> result = to_datum((*held)(*arguments));
    if (!result) throw Error(fmt::format("'{}' returned something that rules cannot compute with", name));
    return std::move(*result);
  };
}

/// Foreign operators that the files use and do not declare are asked of the host, which may define functions for them.
RuleSet load_declaring(Request& request, const Declare& declare) {
  std::string text;
  try {
    return load_rules(request);
  } catch (const Error& error) {
    std::set<std::string_view> names;
    for (const Diagnostic& diagnostic : error.diagnostics()) {
      if (diagnostic.message.starts_with("unknown operator")) names.insert(diagnostic.span.text());
    }
    for (const std::string_view name : names) text += declare(name).value_or("") + "\n";
    if (text.size() == names.size()) throw;
  }
  request.options.unsaved[request.files.emplace_back("<schemas>")] = std::move(text);
  return load_rules(request);
}

const Definition* definition_named(const RuleSet& rules, std::string_view name) {
  const auto found = rules.program().callable.find(name);
  return found != rules.program().callable.end() ? &rules.program()[found->second] : nullptr;
}

RegionCheck check_for(const std::string& target, const RegionPolicy& policy, const RuleSet& rules, HostCheck host_check,
                      runtime::HostTimer timer) {
  if (std::ranges::count(all_targets(), target) == 0) {
    return [target](const Graph&, const Node&) { return fmt::format("there are no kernels for {}", target); };
  }
  return runtime::policy_check(
      target, policy, rules,
      [host_check = std::move(host_check)](const Graph& graph, const Node& region) {
        return host_check(region_graph(graph, region));
      },
      std::move(timer));
}

void bind_loading(nb::module_& module) {
  nb::class_<Request>(module, "Loader")
      .def(nb::init<>())
      .def("define",
           [](Request& request, const std::string& name, const nb::callable& callable) {
             request.options.functions.insert_or_assign(name, from_callable(name, callable));
           })
      .def("add_file", [](Request& request, const std::filesystem::path& file) { request.files.push_back(file); })
      .def("add_text",
           [](Request& request, const std::string& name, std::string text) {
             request.options.unsaved[request.files.emplace_back(name)] = std::move(text);
           })
      .def(
          "load",
          [](Request& request, bool standard_rules, bool checks_graphs, const Declare& declare) {
            request.options.checks_graphs = checks_graphs;
            request.options.standard_rules = standard_rules;
            return load_declaring(request, declare);
          },
          long_call);
  nb::class_<Parameter>(module, "Parameter")
      .def_ro("name", &Parameter::name)
      .def_ro("is_variadic", &Parameter::is_variadic)
      .def_prop_ro("is_out", [](const Parameter& it) { return it.mode == Parameter::Mode::out; })
      .def_prop_ro("is_attribute", [](const Parameter& it) { return !it.attribute_type.empty(); });
  nb::class_<RuleSet>(module, "RuleSet")
      .def_prop_ro("warnings",
                   [](const RuleSet& rules) {
                     std::vector<std::string> texts;
                     for (const Diagnostic& warning : rules.warnings()) texts.push_back(render(warning));
                     return texts;
                   })
      .def_prop_ro("ops",
                   [](const RuleSet& rules) {
                     std::vector<std::string> names;
                     for (const auto& [name, id] : rules.program().callable) names.push_back(name);
                     return names;
                   })
      .def_prop_ro("users_rules",
                   [](const RuleSet& rules) {
                     std::vector<std::string> names;
                     for (const Rule& rule : rules.program().rules) {
                       if (!rule.is_standard) names.push_back(rule.name);
                     }
                     return names;
                   })
      .def_prop_ro("files",
                   [](const RuleSet& rules) {
                     Files paths;
                     for (const auto& file : rules.program().files) paths.emplace_back(file->path);
                     return paths;
                   })
      .def("parameters", [](const RuleSet& rules, std::string_view op) {
        const Definition* definition = definition_named(rules, op);
        return definition != nullptr ? std::optional(definition->parameters) : std::nullopt;
      });
}

void bind_rule_tools(nb::module_& module) {
  module.def("formatted", &formatted, long_call);
  module.def("formatted_file", [](const std::filesystem::path& file) { return formatted(file, read_text(file)); });
  module.def(
      "find_conflicts",
      [](const RuleSet& rules, std::size_t limit) {
        constexpr std::array kinds{"overlap", "undo", "endless"};
        std::vector<std::tuple<std::string, std::vector<std::string>, bool, std::string, std::string>> found;
        for (const auto& conflict : find_conflicts(rules, limit)) {
          found.emplace_back(kinds.at(static_cast<std::size_t>(conflict.kind)), conflict.rules,
                             conflict.diagnostic.severity == Severity::warning, render(conflict.diagnostic),
                             conflict.graph);
        }
        return found;
      },
      long_call);
  module.def(
      "run_tests",
      [](const RuleSet& rules, std::string_view only) {
        std::vector<std::tuple<std::string, std::string, std::vector<std::string>>> outcomes;
        for (const auto& test : rules.program().tests) {
          const ast::Name& name = test->source->name;
          if (name.text.find(only) == std::string::npos) continue;
          std::vector<std::string> failures;
          for (const Diagnostic& failure : run_test(rules, *test)) failures.push_back(render(failure));
          outcomes.emplace_back(name.text, printable(name.span.location()), std::move(failures));
        }
        return outcomes;
      },
      long_call);
}

void bind_edits(nb::module_& module) {
  nb::class_<HostValue>(module, "HostValue")
      .def_prop_ro("kind",
                   [](const HostValue& value) {
                     constexpr std::array kinds{"absent", "input", "result", "added"};
                     return kinds[static_cast<std::size_t>(value.kind)];
                   })
      .def_ro("owner", &HostValue::owner)
      .def_ro("index", &HostValue::index)
      .def_ro("value", &HostValue::value);
  nb::class_<AddedOp>(module, "AddedOp")
      .def_ro("id", &AddedOp::id)
      .def_ro("op", &AddedOp::op)
      .def_ro("inputs", &AddedOp::inputs)
      .def_ro("attributes", &AddedOp::attributes)
      .def_ro("results", &AddedOp::results);
  nb::class_<Edit::Replacement>(module, "Replacement")
      .def_ro("old", &Edit::Replacement::from)
      .def_ro("new", &Edit::Replacement::to);
  nb::class_<Edit>(module, "Edit")
      .def_ro("rule", &Edit::rule)
      .def_prop_ro("action", [](const Edit& edit) { return action_name(edit.action); })
      .def_ro("added", &Edit::added)
      .def_ro("replaced", &Edit::replaced)
      .def_ro("removed", &Edit::removed)
      .def_ro("withdrawn", &Edit::withdrawn);
  nb::class_<RewriteResult>(module, "RewriteResult")
      .def_ro("graph", &RewriteResult::graph)
      .def_ro("edits", &RewriteResult::edits)
      .def_prop_ro("report", [](const RewriteResult& result) { return to_json(result.report); })
      .def("region", [](const RewriteResult& result, const AddedOp& added) {
        return region_graph(result.graph, result.graph[added.node]);
      });
}

void bind_rewriting(nb::module_& module) {
  nb::class_<Settings>(module, "Settings")
      .def(
          "__init__",
          [](Settings* settings, const RuleSet& rules, Attributes values, std::string pipeline,
             std::vector<std::string> disabled, const std::string& target, bool simulate, bool exact, bool forces_cores,
             bool weighs_small_products, bool tune, const std::optional<std::filesystem::path>& kernels_from,
             HostCheck check, runtime::HostTimer timer) {
            const KernelOptions kernels{.target = target,
                                        .simulate = simulate,
                                        .exact = exact,
                                        .kernels_from = kernels_from.value_or(""),
                                        .cores = forces_cores ? Cores::always : Cores::faster,
                                        .tune = tune};
            new (settings) Settings{{std::move(values), std::move(pipeline), std::move(disabled), target,
                                     check_for(target, {exact, forces_cores, weighs_small_products}, rules,
                                               std::move(check), std::move(timer))},
                                    kernels};
          },
          "rules"_a, "values"_a, "pipeline"_a, "disabled"_a, "target"_a, "simulate"_a, "exact"_a, "forces_cores"_a,
          "weighs_small_products"_a, "tune"_a, "kernels_from"_a.none(), "check"_a, "timer"_a.none());
  module.def("fingerprint",
             [](const RuleSet& rules, const Settings& settings) { return fingerprint(rules, settings.rewrite); });
  module.def(
      "rewrite",
      [](const Graph& graph, const RuleSet& rules, const Settings& settings, std::optional<std::size_t> limit) {
        return limit ? run_pipeline(graph, rules, settings.rewrite, *limit) : rewrite(graph, rules, settings.rewrite);
      },
      "graph"_a, "rules"_a, "settings"_a, "limit"_a.none(), long_call);
}

}  // namespace

void bind_rules(nb::module_& module) {
  bind_loading(module);
  bind_rule_tools(module);
  bind_edits(module);
  bind_rewriting(module);
}

}  // namespace fusible::python
