#pragma once

#include <vector>

#include "match/pattern.h"

namespace fusible {

/// Nodes downstream of a value, grouped by their distance from it. Each group is in graph order.
using Readers = std::vector<std::vector<NodeId>>;

/// A record of one search for a second root among the readers of a bound value, the anchor. In each group of readers it
/// starts at the first root's position, and tries later and earlier nodes in turn.
struct ReaderSearch {
  struct Side {
    std::size_t tried = 0;
    bool ran_out = false;
    bool operator==(const Side&) const = default;
  };
  struct Group {
    std::size_t size = 0;
    Side later;
    Side earlier;
    bool operator==(const Group&) const = default;
  };

  const Pattern* pattern = nullptr;
  TermId root;
  ValueId anchor;
  std::vector<Group> groups;
  bool operator==(const ReaderSearch&) const = default;
};

/// All of the graph that one attempt inspected. `SearchMemo` reuses the result wherever that part recurs.
struct Footprint {
  std::vector<NodeId> opened;  // the nodes whose operands it inspected
  std::vector<ReaderSearch> searches;
};

}  // namespace fusible
