#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

// Subcommands as data, from which the parser, the help and the shells' completions are all made.
namespace fusible::cli {

enum class Status : std::uint8_t { done = 0, check_failed = 1, bad_input = 2 };

struct Flag {
  std::string names;  // "-o,--output", or "MODEL" for a positional argument
  /// A `bool` makes a switch, and a vector a flag that may be repeated.
  std::variant<bool*, int*, std::string*, std::vector<std::string>*> into;
  std::string value;  // what the help calls its value, such as "FILE"
  std::string help;
  bool required = false;
  std::vector<std::string> choices;

  [[nodiscard]] bool is_positional() const { return !names.starts_with('-'); }
};

/// The flags of one command, in the order of its help.
class Flags {
 public:
  void add(Flag flag) { all_.push_back(std::move(flag)); }
  [[nodiscard]] const std::vector<Flag>& all() const { return all_; }

 private:
  std::vector<Flag> all_;
};

/// The heading under which a program's help lists a command.
enum class Topic : std::uint8_t { models, rules, set_up };

struct About {
  std::string name;
  Topic topic = Topic::models;
  std::string summary;
  std::vector<std::string> examples;  // whole command lines
};

class Command {
 public:
  Command() = default;
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  virtual ~Command() = default;

  [[nodiscard]] virtual About about() const = 0;
  /// Points flags at the command's members, which are filled in before `run`.
  virtual void declare(Flags& flags) = 0;
  /// An `Error` that it throws is printed, and the status is then `bad_input`.
  virtual Status run() = 0;
};

/// The commands that were linked into this program.
std::vector<std::unique_ptr<Command>>& commands();

/// `const Registered<Print> print_command;` in a file of a program's folder gives that program the command.
template <class Kind>
struct Registered {
  Registered() { commands().push_back(std::make_unique<Kind>()); }
};

/// Parses the command line, runs the command that it names and gives the exit status.
int run_program(const About& program, int argc, char** argv);

}  // namespace fusible::cli
