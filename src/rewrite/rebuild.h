#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lang/interpret.h"
#include "match/candidate.h"

namespace fusible {

/// Builds an op that a `rewrite` calls by copying the nodes that matched it onto the new arguments. So a moved
/// `rms_norm` keeps the model's own spelling and casts, rather than taking the op's first spelling.
class Rebuilder {
 public:
  /// The builder is within a source that is a copy of `own`.
  Rebuilder(const Program& program, const Candidate& match, Builder& builder, Source own);

  /// A `CallHook`. Gives nothing, and adds nothing, if the match did not use the op or the copy would not mean the
  /// call.
  std::optional<std::vector<Datum>> rebuild(const Expr& call, std::span<const Datum> arguments);

 private:
  using Mapping = std::vector<std::pair<ValueId, ValueId>>;

  const Instance* closest_instance(DefinitionId definition, std::span<const Datum> arguments);
  std::optional<Mapping> map_arguments(const Instance& instance, const Expr::Call& call,
                                       std::span<const Datum> arguments);
  ValueId copy(ValueId value, Mapping& mapping);
  void copy_node(NodeId id, Mapping& mapping);
  void copy_operator(SourceId id, Mapping& mapping);
  [[nodiscard]] bool is_whole_operator(const Node& node, const Mapping& mapping) const;

  const Program& program_;
  const Candidate& match_;
  Builder& builder_;
  Graph& graph_;
  Source own_;
  std::vector<int> times_rebuilt_;  // by instance
  bool in_operator_ = false;
};

}  // namespace fusible
