// The only file that sees CLI11, which is slow to compile.
#include "cli/command.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <new>
#include <tuple>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "cli/console.h"
#include "support/text.h"

namespace fusible::cli {
namespace {

std::string examples_text(const About& about) {
  std::string text;
  for (const std::string& example : about.examples) text += "\n  " + example;
  return text.empty() ? text : "Examples:" + text;
}

void add_flag(CLI::App& app, const Flag& flag) {
  CLI::Option* option = std::visit(
      [&]<class Value>(Value* into) {
        if constexpr (std::is_same_v<Value, bool>) {
          return app.add_flag(flag.names, *into, flag.help);
        } else {
          return app.add_option(flag.names, *into, flag.help);
        }
      },
      flag.into);
  // Otherwise a repeatable flag would swallow the positional arguments after it.
  if (!flag.is_positional()) option->allow_extra_args(false);
  if (!flag.choices.empty()) option->check(CLI::IsMember(flag.choices));
  option->required(flag.required)->option_text(flag.value.empty() ? " " : flag.value);
}

void add_command(CLI::App& app, Command& command, Command*& chosen) {
  constexpr std::array headings{"Models", "Rules", "Set-up"};
  const About about = command.about();
  CLI::App* subcommand = app.add_subcommand(about.name, about.summary);
  subcommand->group(headings.at(static_cast<std::size_t>(about.topic)))->footer(examples_text(about));
  subcommand->callback([&] { chosen = &command; });
  Flags flags;
  command.declare(flags);
  for (const Flag& flag : flags.all()) add_flag(*subcommand, flag);
}

void check_command_name(const std::string& word) {
  std::vector<std::string> names;
  for (const auto& command : commands()) names.push_back(command->about().name);
  if (word.starts_with('-') || std::ranges::count(names, word) > 0) return;
  throw CLI::ValidationError(fmt::format("there is no command '{}'{}", word, did_you_mean(word, names)));
}

Status parse_and_run(const About& program, int argc, char** argv) {
  CLI::App app(program.summary, program.name);
  app.footer(examples_text(program))->require_subcommand(0, 1);
  app.set_version_flag("--version", program.name + " " FUSIBLE_VERSION);
  app.get_formatter()->enable_footer_formatting(false);
  std::ranges::sort(commands(), {}, [](const auto& command) {
    About about = command->about();
    return std::tuple(about.topic, std::move(about.name));
  });
  Command* chosen = nullptr;
  for (const auto& command : commands()) add_command(app, *command, chosen);

  try {
    if (argc > 1) check_command_name(argv[1]);
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return Status::done;
  } catch (const CLI::ParseError& error) {
    const auto named = app.get_subcommands();
    const std::string hint =
        fmt::format("see '{} {}--help'", program.name, named.empty() ? "" : named.front()->get_name() + " ");
    complain({.message = printable(error.what()), .notes = {{.severity = Severity::help, .message = hint}}});
    return Status::bad_input;
  }
  if (chosen != nullptr) return chosen->run();
  std::fputs(app.help().c_str(), stderr);
  return Status::bad_input;
}

}  // namespace

std::vector<std::unique_ptr<Command>>& commands() {
  static std::vector<std::unique_ptr<Command>> all;
  return all;
}

int run_program(const About& program, int argc, char** argv) {
  try {
    const Status status = parse_and_run(program, argc, argv);
    flush_output();
    return static_cast<int>(status);
  } catch (const Error& error) {
    complain(error);
  } catch (const std::bad_alloc&) {
    complain({.message = "out of memory"});
  } catch (const std::exception& error) {
    complain({.message = printable(error.what())});
  }
  return static_cast<int>(Status::bad_input);
}

}  // namespace fusible::cli
