// A step of the build: `embed_patterns OUTPUT ROOT FILE...` writes the definition of `embedded_files()`.
#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "support/files.h"
#include "syntax/ast_bytes.h"
#include "syntax/parse.h"

namespace fusible {
namespace {

std::string string_literal(std::string_view bytes) {
  std::string text = "{\"";
  for (const char byte : bytes) text += fmt::format("\\{:o}", static_cast<unsigned char>(byte));
  return text + fmt::format("\", {}}}", bytes.size());
}

std::string entry(const std::filesystem::path& root, const std::filesystem::path& path) {
  ast::File file = parse(make_source(path.string(), read_text(path)));
  if (!file.errors.empty()) throw Error(file.errors);
  file.tests.clear();
  return fmt::format("{{{},\n {},\n {}}},\n", string_literal(path.lexically_relative(root).generic_string()),
                     string_literal(file.source->text), string_literal(to_bytes(file)));
}

void embed(const std::string& output, const std::string& root, std::vector<std::string> files) {
  std::ranges::sort(files);
  std::string code = "#include \"syntax/embedded_files.h\"\n";
  code += "std::vector<fusible::EmbeddedFile> fusible::embedded_files() { return {\n";
  for (const std::string& file : files) code += entry(root, file);
  write_file(output, code + "}; }\n");
}

}  // namespace
}  // namespace fusible

int main(int argc, char** argv) {
  try {
    fusible::embed(argv[1], argv[2], {argv + 3, argv + argc});
    return 0;
  } catch (const fusible::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
