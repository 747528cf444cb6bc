#include "backends/gpu/runtime_compiler.h"

#include <cstddef>
#include <memory>

#include <fmt/format.h>

#include "fusible/diagnostic.h"

namespace fusible::gpu {

std::string RuntimeCompiler::version() const {
  int major = 0;
  int minor = 0;
  check(library_.function<int(int*, int*)>(prefix_ + "Version")(&major, &minor));
  return fmt::format("{}.{}", major, minor);
}

RuntimeCompiler::Result RuntimeCompiler::compile(const std::string& source, const std::string& file_name,
                                                 const std::vector<std::string>& options,
                                                 const std::vector<std::string>& products) const {
  using Strings = const char* const*;
  const auto create =
      library_.function<int(void**, const char*, const char*, int, Strings, Strings)>(prefix_ + "CreateProgram");
  const auto run = library_.function<int(void*, int, Strings)>(prefix_ + "CompileProgram");
  const auto destroy = library_.function<int(void**)>(prefix_ + "DestroyProgram");

  void* program = nullptr;
  check(create(&program, source.c_str(), file_name.c_str(), 0, nullptr, nullptr));
  const std::unique_ptr<void*, decltype(destroy)> owner(&program, destroy);

  const int status = run(program, static_cast<int>(options.size()), c_strings(options).data());
  Result result{.log = without_terminator(fetch(program, "ProgramLog"))};
  check(status, result.log);
  for (const std::string& product : products) result.products.push_back(fetch(program, product));
  return result;
}

void RuntimeCompiler::check(int status, const std::string& log) const {
  if (status == 0) return;
  throw Error(fmt::format("{}\n{}", library_.function<const char*(int)>(prefix_ + "GetErrorString")(status), log));
}

std::string RuntimeCompiler::fetch(void* program, const std::string& product) const {
  std::size_t size = 0;
  check(library_.function<int(void*, std::size_t*)>(prefix_ + "Get" + product + "Size")(program, &size));
  std::string bytes(size, '\0');
  if (size > 0) check(library_.function<int(void*, char*)>(prefix_ + "Get" + product)(program, bytes.data()));
  return bytes;
}

std::vector<const char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<const char*> pointers;
  pointers.reserve(strings.size());
  for (const std::string& string : strings) pointers.push_back(string.c_str());
  return pointers;
}

std::string without_terminator(std::string text) {
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

}  // namespace fusible::gpu
