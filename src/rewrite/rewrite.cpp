#include "fusible/rewrite.h"

#include <cstdio>
#include <cstdlib>

#include <fmt/format.h>

#include "fusible/trace.h"
#include "rewrite/pipeline.h"

namespace fusible {

RewriteResult rewrite(Graph graph, const RuleSet& rules, const RewriteOptions& options) {
  const char* node = std::getenv("FUSIBLE_PATTERN_DEBUG");
  if (node == nullptr || *node == '\0' || options.observer != nullptr)
    return run_pipeline(std::move(graph), rules, options);
  Trace trace({.at = node}, [](std::string_view line) { fmt::print(stderr, "{}\n", line); });
  RewriteOptions traced = options;
  traced.observer = &trace;
  return run_pipeline(std::move(graph), rules, traced);
}

}  // namespace fusible
