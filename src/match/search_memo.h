#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "match/candidate.h"
#include "match/footprint.h"
#include "support/function_ref.h"

namespace fusible {

/// What the rules found at one node.
struct Attempts {
  std::vector<Candidate> matches;  // with no variables
  Footprint footprint;
  std::vector<const Pattern*> to_redo;  // rules that cannot be memoised, and are searched anew at each node
};

/// Memoises the search, since a model repeats its layers. The matches at one node are reused at another if the subgraph
/// that the search inspected, its `Footprint`, is isomorphic there, with equal types, attributes and reader counts.
class SearchMemo {
 public:
  using FindReaders = std::function<const Readers&(const Pattern& pattern, ValueId anchor, TermId root)>;

  SearchMemo(const Graph& graph, const Signatures& signatures, FindReaders find_readers);

  void add(NodeId node, Attempts attempts);
  /// On a hit, visits the memoised matches mapped onto this node, and gives the rules to redo. Null on a miss.
  const std::vector<const Pattern*>* replay(NodeId node, FunctionRef<void(Candidate&)> visit);

 private:
  /// A value's number in a breadth-first walk upstream from the root. Equal slots correspond under the isomorphism.
  using Slot = std::uint32_t;

  struct Moved {
    const Pattern* pattern;
    std::vector<Slot> nodes;
    std::vector<Slot> roots;
    std::vector<DefinitionId> uses;
  };
  struct Entry {
    std::vector<ValueId> values;                          // by slot
    std::vector<bool> is_opened;                          // by slot
    std::vector<Slot> walk;                               // the slot of each value visited, repeats included
    std::vector<std::pair<Slot, ReaderSearch>> searches;  // each with its anchor
    std::vector<Moved> matches;
    std::vector<const Pattern*> to_redo;
  };
  struct Note {
    std::uint32_t walk = 0;       // the last that came to the value
    std::uint32_t opened_in = 0;  // the last walk whose footprint has its node
    Slot slot = 0;
    ValueId like;  // another that is known to be alike
  };

  template <class Visit>
  bool visit_readers(const ReaderSearch& search, ValueId anchor, NodeId node, Visit visit) const;
  bool record_walk(NodeId node, Footprint footprint, Entry& entry);
  bool repeats_walk(NodeId node, const Entry& entry);
  bool are_alike(ValueId value, ValueId earlier);

  const Graph& graph_;
  const Signatures& signatures_;
  FindReaders find_readers_;
  std::vector<std::vector<Entry>> entries_;  // by signature, the latest last
  std::vector<Note> notes_;                  // by value
  std::uint32_t walk_ = 0;
  std::vector<ValueId> image_;  // by slot
  Candidate match_;
};

}  // namespace fusible
