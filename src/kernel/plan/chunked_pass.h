#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "kernel/plan/chunking.h"
#include "kernel/plan/graph_maker.h"

namespace fusible::kernel {

/// Builds one pass over the chunks of a tensor, and what combines its partial results.
///
/// Its values have three shapes, which broadcast together: of an *element*, of a *chunk* and of a *result*.
class ChunkedPass {
 public:
  ChunkedPass(GraphMaker& maker, Chunking chunking, Numerics numerics, std::set<ValueId>& partial_results);

  [[nodiscard]] const Chunking& chunking() const { return chunking_; }

  /// With `clamps`, a mean is kept between the extremes of its elements.
  ValueId reduce(Primitive reduction, ValueId x, const Shape& result, bool clamps);
  ValueId scan(Primitive primitive, ValueId x);

 private:
  /// A maximum or a mean that later sums may subtract from its operand.
  struct Centre {
    ValueId operand;
    ValueId of_chunk;
    ValueId excess;  // of that over the result's
    bool is_maximum = false;
  };

  /// A value of each element times a weight for its chunk. Either may be none, which is 1.
  struct Term {
    ValueId element;
    ValueId weight;
  };

  /// A value as a sum of terms, none of whose elements waits for other chunks.
  struct Expansion {
    std::vector<Term> terms;
    bool is_below_maximum = false;  // it is `x - max(x)`, perhaps scaled by a positive number
    bool has_exponential = false;   // of such a difference
  };

  [[nodiscard]] DType wide(ValueId x) const;
  [[nodiscard]] Shape chunked(Shape shape, const Size& count, const Size& length) const;
  [[nodiscard]] Shape kept_shape() const;
  [[nodiscard]] Size whole_elements() const;
  [[nodiscard]] bool is_per_result(ValueId x) const;
  [[nodiscard]] const Centre* centre(ValueId x, ValueId subtracted) const;

  ValueId elements(ValueId x);
  ValueId chunk_count();
  ValueId within_chunks(Primitive reduction, ValueId element);
  ValueId over_chunks(Primitive reduction, ValueId partial);
  ValueId stored(ValueId partial);
  ValueId alias(ValueId x, const Shape& shape);
  ValueId times(ValueId a, ValueId b);
  ValueId clamped(ValueId mean, ValueId least, ValueId most);

  ValueId total(ValueId x);
  std::optional<Expansion> expand(ValueId x);
  std::optional<Expansion> expand_product(ValueId a, ValueId b);
  std::optional<Expansion> expand_scaled(Expansion expansion, Primitive primitive, ValueId factor);

  GraphMaker* maker_;
  Chunking chunking_;
  Numerics numerics_;
  std::set<ValueId>* partial_results_;
  std::vector<std::int64_t> inner_axes_;  // that a chunk reduces, in an element's shape
  std::vector<std::int64_t> outer_axes_;  // that the second reduction does
  ValueId is_inside_;                     // of each element; none if no chunk is short
  std::map<ValueId, Centre> centres_;     // by their results
  std::map<ValueId, ValueId> elements_;
  std::map<ValueId, std::optional<Expansion>> expansions_;
  std::map<std::pair<ValueId, ValueId>, ValueId> products_;
  std::map<std::pair<Primitive, ValueId>, ValueId> partials_;
  std::map<ValueId, ValueId> stored_;
};

}  // namespace fusible::kernel
