// Any text is refused with an `Error`, or else formats, loads and rewrites.

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>

#include "fusible/graph_text.h"
#include "fusible/rewrite.h"
#include "syntax/format.h"

namespace fusible {
namespace {

constexpr const char* sample_graph = R"(graph (x: f16[t, 8], r: f32[t, 8], w: f32[8], m: f32[8, 16]) {
  sum = cast(x, f32) + r
  gate, up = split(matmul(rms_norm(sum, w, 1e-6), m))
  return softmax(silu(gate) * up), sum
})";

template <class Work>
bool is_accepted(const Work& work) {
  try {
    work();
    return true;
  } catch (const Error&) {
    return false;
  }
}

void try_text(const std::string& text) {
  static const RuleSet standard = Context().rules();
  static const Graph sample = parse_graph(standard, sample_graph).graph;
  std::string tidy;
  if (!is_accepted([&] { tidy = formatted("fuzz.fuse", text); })) return;
  if (formatted("fuzz.fuse", tidy) != tidy) throw std::logic_error("formatting again changes the text");
  is_accepted([&] { rewrite(sample, Context().load_text(text, "fuzz.fuse", {.standard_rules = false})); });
  std::optional<GraphFile> file;
  if (is_accepted([&] { file = parse_graph(standard, text); })) parse_graph(file->rules, to_text(file->graph));
}

}  // namespace
}  // namespace fusible

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string text(data, data + size);
  if (text.find("import") != std::string::npos) return -1;  // it could name any file of the machine
  fusible::try_text(text);
  return 0;
}
