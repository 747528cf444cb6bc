#include "backends/gpu/tools.h"

#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <system_error>

#include <dlfcn.h>
#include <fmt/format.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Program.h>

#include "fusible/diagnostic.h"
#include "support/files.h"
#include "support/text.h"

namespace fusible::gpu {
namespace {

namespace fs = std::filesystem;

// NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the text for each thread
std::string loader_error() { return dlerror(); }

std::string system_error_text(int code) { return std::generic_category().message(code); }

}  // namespace

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing here sets one
  return value != nullptr ? value : "";
}

unsigned environment_count(const char* name, unsigned otherwise) {
  const std::string text = environment_variable(name);
  if (text.empty()) return otherwise;
  unsigned count = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (failure != std::errc() || *end != '\0')
    throw Error(fmt::format("{} must be a whole number, not {}", name, quote(text)));
  return count;
}

TemporaryFolder::TemporaryFolder() {
  const std::string parent = environment_variable("TMPDIR");
  std::string name = (parent.empty() ? "/tmp" : parent) + "/fusible-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw Error(fmt::format("cannot create {}: {}", name, system_error_text(errno)));
  path_ = fs::absolute(name);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::optional<fs::path> find_program(const std::vector<fs::path>& candidates) {
  for (const fs::path& candidate : candidates) {
    // LLVM hands back any name with a slash, unchecked.
    const llvm::ErrorOr<std::string> found = llvm::sys::findProgramByName(candidate.native());
    if (found && llvm::sys::fs::can_execute(*found)) return fs::absolute(*found);
  }
  return std::nullopt;
}

std::string run_program(const std::vector<std::string>& command, const TemporaryFolder& folder) {
  const std::string log = folder.path() / "log";
  write_file(log, "");  // LLVM opens it without truncating it
  std::string reason;
  bool did_not_start = false;
  const int status = llvm::sys::ExecuteAndWait(command[0], std::vector<llvm::StringRef>(command.begin(), command.end()),
                                               std::nullopt, {std::nullopt, log, log}, 0, 0, &reason, &did_not_start);
  if (did_not_start) throw Error(fmt::format("cannot run {}: {}", command[0], reason));
  std::string output = read_file(log);
  if (status != 0) throw Error(fmt::format("{} failed:\n{}", command[0], output));
  return output;
}

std::string compiler_version(const fs::path& compiler) {
  const std::string output = run_program({compiler, "--version"}, TemporaryFolder());
  return output.substr(0, output.find('\n'));
}

SharedLibrary::SharedLibrary(const std::vector<std::string>& candidates) {
  for (const int only_if_loaded : {RTLD_NOLOAD, 0}) {
    for (const std::string& candidate : candidates) {
      handle_ = dlopen(candidate.c_str(), RTLD_LAZY | RTLD_LOCAL | only_if_loaded);
      if (handle_ != nullptr) return;
    }
  }
  throw Error(loader_error());
}

bool SharedLibrary::is_loaded(const std::string& name) {
  return dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr;
}

void* SharedLibrary::symbol(const std::string& name) const {
  void* address = dlsym(handle_, name.c_str());
  if (address == nullptr) throw Error(loader_error());
  return address;
}

}  // namespace fusible::gpu
