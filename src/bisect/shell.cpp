#include "bisect/shell.h"

#include <cerrno>
#include <chrono>
#include <csignal>
#include <system_error>
#include <thread>
#include <vector>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fusible/diagnostic.h"
#include "support/files.h"
#include "support/interrupt.h"

namespace fusible::bisect {
namespace {

/// Not `llvm::sys::ExecuteAndWait`, which blocks where Ctrl-C must be polled for. It also loses what bisection needs:
/// it gives -2 for every signal, and -1 for the statuses 126 and 127.
pid_t start_program(std::vector<std::string> words, const std::filesystem::path& output,
                    const std::filesystem::path& errors) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, errors.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  pid_t child = 0;
  const int failure = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) throw Error("cannot run the command: " + std::generic_category().message(failure));
  return child;
}

/// Polls, so that a host that handles Ctrl-C itself can stop the wait.
int wait_for(pid_t child) {
  for (int status = 0;; std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    const pid_t ended = waitpid(child, &status, WNOHANG);
    if (ended == child) return status;
    if (ended < 0) throw Error("cannot wait for the command: " + std::generic_category().message(errno));
    try {
      allow_interrupt();
    } catch (...) {
      kill(child, SIGTERM);
      waitpid(child, nullptr, 0);
      throw;
    }
  }
}

}  // namespace

ShellOutcome run_in_shell(const std::string& command, const std::map<std::string, std::string>& variables,
                          const std::filesystem::path& folder) {
  std::vector<std::string> words{"/usr/bin/env"};
  for (const auto& [name, value] : variables) words.push_back(name + "=" + value);
  words.insert(words.end(), {"/bin/sh", "-c", command});
  const int status = wait_for(start_program(std::move(words), folder / "output", folder / "errors"));
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 0, WIFSIGNALED(status) ? WTERMSIG(status) : 0,
          read_file(folder / "output"), read_file(folder / "errors")};
}

}  // namespace fusible::bisect
