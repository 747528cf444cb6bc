// Both programs have this command. The shell calls the program back for each completion, so the script never goes
// stale.
#include <algorithm>
#include <cerrno>
#include <span>

#include <fmt/format.h>

#include "cli/command.h"
#include "cli/console.h"

namespace fusible::cli {
namespace {

// Where the program offers nothing, each shell completes file names.
constexpr std::string_view bash_script = R"script(_{0}() {{
  mapfile -t COMPREPLY < <("$1" completion --after "${{COMP_WORDS[*]:1:COMP_CWORD-1}}" --word "$2")
}}
complete -o default -F _{0} {0}
)script";

constexpr std::string_view zsh_script = R"script(_{0}() {{
  local -a offers=(${{(f)"$($words[1] completion --after "${{words[2,CURRENT-1]}}" --word "$PREFIX")"}})
  (( $#offers )) && compadd -a offers || _files
}}
compdef _{0} {0}
)script";

constexpr std::string_view fish_script = R"script(function __{0}_offers
  set -l words (commandline -opc)
  set -l word (commandline -ct)
  {0} completion --after "$words[2..]" --word "$word"
end
complete -c {0} -f -n 'count (__{0}_offers) >/dev/null' -a '(__{0}_offers)'
)script";

std::vector<std::string> split_at(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    if (end > start) parts.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

/// All that may follow the words, if it is not a file.
std::vector<std::string> offers(std::span<const std::string> words, bool wants_flag) {
  std::vector<std::string> names;
  Flags flags;
  for (const auto& command : commands()) {
    names.push_back(command->about().name);
    if (!words.empty() && words.front() == names.back()) command->declare(flags);
  }
  if (words.empty()) return wants_flag ? std::vector<std::string>{"--help", "--version"} : names;

  names = wants_flag ? std::vector<std::string>{"--help"} : std::vector<std::string>();
  for (const Flag& flag : flags.all()) {
    const std::vector<std::string> own = split_at(flag.names, ',');
    if (std::ranges::count(own, words.back()) > 0 && !std::holds_alternative<bool*>(flag.into)) return flag.choices;
    if (wants_flag && !flag.is_positional()) names.push_back(own.back());
    if (!wants_flag && flag.is_positional()) names.insert(names.end(), flag.choices.begin(), flag.choices.end());
  }
  return names;
}

class Completion final : public Command {
 public:
  [[nodiscard]] About about() const override {
    return {"completion",
            Topic::set_up,
            "Print the script that completes commands and flags in a shell",
            {fmt::format("source <({} completion bash)", program_invocation_short_name),
             fmt::format("{} completion fish | source", program_invocation_short_name)}};
  }

  void declare(Flags& flags) override {
    flags.add({"SHELL", &shell_, "", "bash, zsh or fish", false, {"bash", "zsh", "fish"}});
    flags.add({"--after", &after_, "WORDS", "For the script: list what may follow these words"});
    flags.add({"--word", &word_, "START", "For the script: list only what starts so"});
  }

  Status run() override {
    if (!shell_.empty()) {
      const std::string_view script = shell_ == "bash" ? bash_script : shell_ == "zsh" ? zsh_script : fish_script;
      say(fmt::format(fmt::runtime(script), program_invocation_short_name));
      return Status::done;
    }
    // Bash makes three words of `--flag=value`, and the other shells one.
    const std::string flag = word_.starts_with('-') ? word_.substr(0, word_.find('=') + 1) : "";
    const std::string start = word_.substr(flag.size());
    std::string before = after_ + " " + flag;
    std::ranges::replace(before, '=', ' ');
    for (const std::string& offer : offers(split_at(before, ' '), start.starts_with('-'))) {
      if (offer.starts_with(start)) say(flag + offer + "\n");
    }
    return Status::done;
  }

 private:
  std::string shell_;
  std::string after_;
  std::string word_;
};

const Registered<Completion> completion_command;

}  // namespace
}  // namespace fusible::cli
