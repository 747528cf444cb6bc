#pragma once

#include <map>
#include <string>
#include <vector>

#include "fusible/explain.h"

namespace fusible {

/// A graph as the DOT and HTML views draw it. Constants and weights show only in the text of their readers.
struct Picture {
  struct Box {
    std::string op;    // or the rule of a region
    std::string name;  // the user's
    std::string text;  // as `.fuse` text
    std::string origin;
    std::vector<std::size_t> operands;  // earlier boxes
    bool is_region = false;
  };

  std::vector<Box> boxes;
  std::map<NodeId, std::size_t> box_of;

  explicit Picture(const Graph& graph);
};

/// For each box of the picture before, the box of the picture after that holds or replaces its node, if any does.
std::map<std::size_t, std::size_t> successors(const WhyResult& result, const Picture& before, const Picture& after);

}  // namespace fusible
