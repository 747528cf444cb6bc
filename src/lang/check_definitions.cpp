// Ops, patterns and externs: who sees which, their signatures, then their spellings.
#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "graph/primitives.h"
#include "lang/checker.h"
#include "support/text.h"
#include "syntax/errors.h"

namespace fusible {
namespace {

using Kind = Definition::Kind;

bool is_extern(Kind kind) { return kind == Kind::extern_op || kind == Kind::extern_fn; }

const std::vector<std::string>& attribute_types() {
  static const std::vector<std::string> names{"float", "int",    "bool", "string", "dtype",
                                              "ints",  "floats", "list", "any"};
  return names;
}

bool names_attribute_type(const ast::Type& type) {
  return !type.dims && std::ranges::count(attribute_types(), type.dtype.text) > 0;
}

std::string attribute_type(const ast::Parameter& parameter, Kind kind, Findings& findings) {
  if (!parameter.type) {
    const bool has_default = parameter.fallback && !parameter.fallback->name.is("none");
    return kind == Kind::extern_op && has_default ? "any" : "";
  }
  const ast::Type& type = *parameter.type;
  if (type.dims) return "";
  if (names_attribute_type(type)) return type.dtype.text;
  if (const auto dtype = parse_dtype(type.dtype.text)) return is_float(*dtype) ? "float" : "int";
  findings.error(type.span, unknown_name("attribute type", type.dtype.text, attribute_types()),
                 {help(fmt::format("a tensor's type has brackets, as in '{}[..]'", type.dtype.text))});
  return "any";
}

Parameter declare_parameter(const ast::Parameter& source, Kind kind, Findings& findings) {
  Parameter parameter{.name = source.name.text, .span = source.name.span};
  const ast::Name& modifier = source.modifier;
  parameter.is_const = modifier.is("const");
  parameter.is_variadic = modifier.is("..");
  if (modifier.is("out")) parameter.mode = Parameter::Mode::out;
  if (modifier.is("inout")) parameter.mode = Parameter::Mode::inout;
  if (modifier.is_present() && !parameter.is_const && kind != Kind::extern_op) {
    findings.error(modifier.span, fmt::format("'{}' may stand only in an extern op", modifier.text));
  }
  if (is_extern(kind)) parameter.attribute_type = attribute_type(source, kind, findings);
  if (parameter.mode != Parameter::Mode::in && !parameter.attribute_type.empty()) {
    findings.error(source.name.span, fmt::format("an '{}' parameter must be a tensor", modifier.text));
  }
  return parameter;
}

class Definitions {
 public:
  explicit Definitions(Checker& checker) : checker_(checker), findings_(checker.findings), own_(checker.units.size()) {}

  void check() {
    for (std::size_t unit = 0; unit < own_.size(); ++unit) {
      for (const ast::Definition& source : checker_.units[unit].file->definitions) declare(source, unit);
    }
    make_visible();
    for (const Entry& entry : entries_) {
      if (!entry.source->extends) check_signature(entry);
    }
    for (const Entry& entry : entries_) {
      if (!entry.source->extends) add_spellings(entry);
    }
    for (Entry& entry : entries_) {
      if (entry.source->extends && find_extended(entry)) add_spellings(entry);
    }
  }

 private:
  struct Entry {
    const ast::Definition* source;
    std::size_t unit;
    DefinitionId id;
  };

  Definition& definition(const Entry& entry) { return checker_.program.definitions[entry.id.index]; }

  void declare(const ast::Definition& source, std::size_t unit) {
    std::vector<Definition>& all = checker_.program.definitions;
    const DefinitionId id{static_cast<std::uint32_t>(all.size())};
    entries_.push_back({&source, unit, id});
    if (source.extends) return;
    if (const auto [first, is_new] = own_[unit].emplace(source.name.text, id); !is_new) {
      findings_.error(source.name.span, fmt::format("'{}' is defined twice", source.name.text),
                      {note_at(all[first->second.index].span, "the first is here"), help("add a spelling with '|='")});
    }
    Definition& made = all.emplace_back(Definition{.kind = static_cast<Kind>(source.kind),
                                                   .name = source.name.text,
                                                   .span = source.name.span,
                                                   .extent = source.span});
    for (const ast::Parameter& parameter : source.parameters) {
      if (parameter.name.text != "_" &&
          std::ranges::count(made.parameters, parameter.name.text, &Parameter::name) > 0) {
        findings_.error(parameter.name.span, fmt::format("parameter '{}' stands twice", parameter.name.text));
      }
      made.parameters.push_back(declare_parameter(parameter, made.kind, findings_));
      made.variables.push_back({parameter.name.text, parameter.name.span});
    }
    const auto supplied = checker_.options.functions.find(made.name);
    if (is_extern(made.kind) && supplied != checker_.options.functions.end()) made.function = supplied->second;
  }

  void add_names(Visible& visible, std::size_t unit) const {
    const ast::File& file = *checker_.units[unit].file;
    for (const auto& [name, id] : own_[unit]) visible.definitions[name] = id;
    for (const ast::Option& option : file.options) visible.options.insert(option.name.text);
    visible.broken.insert(file.broken.begin(), file.broken.end());
  }

  /// The standard files share their names. A user's file sees its own first, then those of its imports, of the
  /// user's other files, and the standard ones.
  void make_visible() {
    const std::vector<Unit>& units = checker_.units;
    Visible all{.program = checker_.program, .options = {"target.vendor", "target.arch", "rule.action"}};
    std::size_t unit = 0;
    for (; unit < units.size() && units[unit].is_standard; ++unit) add_names(all, unit);
    checker_.visible.assign(unit, std::make_shared<Visible>(all));
    for (std::size_t user = unit; user < units.size(); ++user) add_names(all, user);
    for (; unit < units.size(); ++unit) {
      std::vector<bool> is_near(unit + 1);
      is_near[unit] = true;
      for (std::size_t near = unit + 1; near-- > 0;) {
        for (const std::size_t import : units[near].imports) is_near[import] = is_near[import] || is_near[near];
      }
      Visible mine = all;
      for (std::size_t near = 0; near <= unit; ++near) {
        if (is_near[near] && !units[near].is_standard) add_names(mine, near);
      }
      checker_.visible.push_back(std::make_shared<Visible>(std::move(mine)));
    }
    std::erase_if(all.definitions, [&](auto& entry) { return checker_.program[entry.second].kind == Kind::extern_fn; });
    checker_.program.callable = std::move(all.definitions);
  }

  void check_signature(const Entry& entry) {
    Definition& made = definition(entry);
    const ast::Definition& source = *entry.source;
    // An option of the same name must not capture a signature's size.
    const Visible nothing{.program = checker_.program};
    Resolver types(nothing, findings_, made.variables);
    for (std::size_t i = 0; i < made.parameters.size(); ++i) {
      const auto& type = source.parameters[i].type;
      if (!type || !made.parameters[i].attribute_type.empty()) continue;
      const bool is_attribute =
          names_attribute_type(*type) && !type->dtype.is("float") && !type->dtype.is("int") && !type->dtype.is("bool");
      if (!is_attribute) made.parameters[i].type = std::make_shared<TypePattern>(types.type(*type));
    }
    if (made.kind == Kind::extern_op) {
      for (const ast::Type& type : source.results) made.result_types.push_back(types.type(type));
    }
    Resolver defaults(*checker_.visible[entry.unit], findings_, made.variables);
    for (std::size_t i = 0; i < made.parameters.size(); ++i) {
      if (const auto& fallback = source.parameters[i].fallback) made.parameters[i].fallback = defaults.expr(*fallback);
    }
  }

  bool find_extended(Entry& entry) {
    const ast::Definition& source = *entry.source;
    const Visible& visible = *checker_.visible[entry.unit];
    const auto found = visible.definitions.find(source.name.text);
    if (found == visible.definitions.end()) {
      std::vector<std::string> known;
      for (const auto& [name, id] : visible.definitions) known.push_back(name);
      if (find_primitive(source.name.text) != nullptr) {
        findings_.error(source.name.span, fmt::format("'{}' is a primitive, which has no spellings", source.name.text));
      } else if (!visible.broken.contains(source.name.text)) {
        findings_.error(source.name.span, unknown_name("op", source.name.text, known),
                        {help("'|=' adds a spelling, and '=' defines an op")});
      }
      return false;
    }
    entry.id = found->second;
    findings_.refer(source.name.span, definition(entry).span);
    return repeats_signature(source, definition(entry));
  }

  bool repeats_signature(const ast::Definition& source, const Definition& extended) {
    const auto refuse = [&](const Span& span, const std::string& message) {
      findings_.error(span, message, {note_at(extended.span, "it is defined here")});
      return false;
    };
    if (is_extern(extended.kind) != is_extern(static_cast<Kind>(source.kind)) || extended.kind == Kind::extern_fn) {
      return refuse(source.name.span, fmt::format("'{}' is another kind of definition", extended.name));
    }
    if (source.parameters.size() != extended.parameters.size()) {
      return refuse(source.name.span,
                    fmt::format("'{}' has {}, not {}", extended.name, counted(extended.parameters.size(), "parameter"),
                                source.parameters.size()));
    }
    for (std::size_t i = 0; i < source.parameters.size(); ++i) {
      const auto& type = source.parameters[i].type;
      const auto& declared = extended.parameters[i].type;
      if (type && type->dims && (!declared || declared->span.text() != type->span.text())) {
        return refuse(type->span, "a further spelling cannot change a parameter's type; test it in a 'where'");
      }
    }
    return true;
  }

  void add_spellings(const Entry& entry) {
    Definition& made = definition(entry);
    for (const ast::Spelling& source : entry.source->spellings) {
      Spelling spelling{.variables = made.variables, .span = source.span};
      Resolver resolver(*checker_.visible[entry.unit], findings_, spelling.variables);
      for (std::uint32_t i = 0; entry.source->extends && i < made.parameters.size(); ++i) {
        resolver.rename({i}, entry.source->parameters[i].name);
      }
      if (made.kind != Kind::extern_op) {
        resolver.mode = Resolver::Mode::match;
        resolver.reserve(source.lines);
        for (const ast::Expr& result : source.results) resolver.reserve(result);
      }
      for (const ast::Line& line : source.lines) spelling.lines.push_back(resolver.line(line));
      for (const ast::Expr& result : source.results) spelling.results.push_back(resolver.expr(result));
      resolver.mode = Resolver::Mode::build;
      spelling.guard = resolver.condition(source.guards);
      made.spellings.push_back(std::move(spelling));
    }
  }

  Checker& checker_;
  Findings& findings_;
  std::vector<DefinitionNames> own_;  // for each unit
  std::vector<Entry> entries_;
};

}  // namespace

void check_definitions(Checker& checker) { Definitions(checker).check(); }

}  // namespace fusible
