#include "kernel/plan/chunking.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <set>

#include "graph/primitives.h"
#include "kernel/ir/round_up.h"
#include "kernel/ir/types.h"

namespace fusible::kernel {
namespace {

struct ChunkSizes {
  std::int64_t most_unsplit;  // elements for each result
  std::int64_t length;
};

// Along the contiguous dimension a chunk fills the registers of a small block.
constexpr ChunkSizes inner_chunks{32768, 8192};
constexpr ChunkSizes inner_chunks_on_cpu{1 << 18, 32768};
// Along an outer one a block takes many results at once, and its partial results are under 1% of what it reads.
constexpr ChunkSizes outer_chunks{1024, 256};
// A loop serves longer for a scan, whose chunks would be read twice, and for partial results, which are few.
constexpr std::int64_t most_looped_outer = 8192;
// A product with fewer results than this splits its depth into shorter chunks, to fill the chip.
constexpr double results_to_a_processor = 256;
constexpr std::int64_t split_depth = 128;
// Where a short run of reduced elements lies inside the kept ones, chunks keep that run too and so read whole vectors.
constexpr std::int64_t most_unsplit_around_run = 63;
// A row of a multiple of this many elements fills a wave with vectors.
constexpr std::int64_t whole_row = 256;
// Contiguous reduced elements that are too few for wide accesses by a whole wave.
constexpr std::int64_t short_run = 128;
// A block holds too few longer rows to write whole sectors across them, so a second pass transposes in tiles.
constexpr std::int64_t most_transposed_row = 512;
// The widest row whose column sums fit in a block's registers beside the row itself.
constexpr std::int64_t most_crossed_width = 16384;

struct MemoryOrder {
  std::vector<std::size_t> dimensions;  // those that are not 1, innermost first in the load that spans most of them
  std::vector<bool> continues_next;     // by dimension: whether every load takes it and the next for one
  bool is_disputed = false;             // another load as large is contiguous along another dimension
};

// The rows of a product, along which its matrix does not move, come last.
MemoryOrder order_in_matrix(const Expressions& exprs, const Position& position, std::vector<std::size_t> order) {
  std::vector<ExprId> all;
  for (ExprId id{0}; id.index < exprs.size(); ++id.index) all.push_back(id);
  if (const ExprId matrix = exprs.largest_load(all)) {
    std::ranges::stable_sort(order, {}, [&](std::size_t i) {
      const double stride = typical_stride(exprs, exprs[matrix].index, exprs[position[i].terms[0].atom].number);
      return stride == 0 ? INFINITY : std::abs(stride);
    });
  }
  return {order, std::vector<bool>(position.size())};
}

MemoryOrder memory_order(const Graph& graph, const Sources& sources, ValueId value, bool is_product) {
  Expressions exprs(graph.facts);
  IndexSpace space(exprs, {});
  const Shape& dims = graph.type(value).dims();
  Position position;
  std::vector<std::size_t> order;
  for (std::size_t i = 0; i < dims.size(); ++i) {
    position.push_back(space.add_axes({value, i}, dims[i]));
    if (dims[i] != 1) order.insert(order.begin(), i);
  }
  const AxisSet own = only(exprs.axes.size()) - 1;
  const Rounding unmarked;
  Walk(graph, sources, unmarked, exprs, space).at(value, position);

  if (is_product) return order_in_matrix(exprs, position, order);
  const Expr* largest = nullptr;
  const auto rank = [&](const Expr& load) {
    return std::pair(std::popcount(load.axes & own), element_bytes(load.dtype));
  };
  for (ExprId id{0}; id.index < exprs.size(); ++id.index) {
    if (exprs[id].kind == Expr::Kind::load && (largest == nullptr || rank(exprs[id]) > rank(*largest))) {
      largest = &exprs[id];
    }
  }
  std::vector<bool> continues(dims.size());
  for (std::size_t i = 0; i + 1 < dims.size(); ++i) {
    continues[i] = dims[i] != 1 && dims[i + 1] != 1;
    for (ExprId id{0}; continues[i] && id.index < exprs.size(); ++id.index) {
      const Index& index = exprs[id].index;
      const AxisSet both = exprs.axes_of(position[i]) | exprs.axes_of(position[i + 1]);
      const AxisSet bound = exprs[id].binds() ? exprs[id].number & both : 0;
      continues[i] = (bound == 0 || bound == both) && index.scale_of(position[i].terms[0].atom) ==
                                                          index.scale_of(position[i + 1].terms[0].atom) * dims[i + 1];
    }
  }
  if (largest == nullptr || !includes(largest->axes, own)) return {order, continues};
  const auto stride = [&](std::size_t i) {
    return std::abs(typical(largest->index.scale_of(position[i].terms[0].atom)));
  };
  // A stride of 0 is hidden in a quotient or behind an index.
  if (std::ranges::all_of(order, [&](std::size_t i) { return stride(i) > 0; }))
    std::ranges::stable_sort(order, {}, stride);
  bool is_disputed = false;
  for (ExprId id{0}; !order.empty() && id.index < exprs.size(); ++id.index) {
    const auto is_contiguous = [&](std::size_t i) { return exprs[id].index.scale_of(position[i].terms[0].atom) == 1; };
    is_disputed |= exprs[id].kind == Expr::Kind::load && includes(exprs[id].axes, own) &&
                   std::any_of(order.begin() + 1, order.end(), is_contiguous);
  }
  return {order, continues, is_disputed};
}

std::set<ValueId> downstream(const Graph& graph, std::vector<ValueId> open) {
  std::set<ValueId> found;
  while (!open.empty()) {
    const ValueId value = open.back();
    open.pop_back();
    if (!found.insert(value).second) continue;
    for (const NodeId user : graph[value].users) open.push_back(graph[user].outputs[0]);
  }
  return found;
}

// Whether some output about as large as the operand needs the result, so that holding the operand saves reading it
// again.
bool is_operand_used_again(const Graph& graph, const Node& node) {
  const double elements = typical(graph.type(node.inputs[0]).count());
  return std::ranges::any_of(downstream(graph, node.outputs), [&](ValueId value) {
    return graph[value].output_count > 0 && 4 * typical(graph.type(value).count()) >= elements;
  });
}

std::size_t last_long_dimension(const Shape& shape) {
  std::size_t count = shape.size();
  while (count > 1 && shape[count - 1] == 1) --count;
  return count - 1;
}

// Whether what the result scales is written along another dimension than the one that it is read along.
bool is_written_transposed(const Graph& graph, const Node& node, std::size_t innermost) {
  const TensorType& operand = graph.type(node.inputs[0]);
  const bool is_transposed = std::ranges::any_of(downstream(graph, node.outputs), [&](ValueId value) {
    const Node& later = *graph.producer(value);
    if (later.primitive != Primitive::transpose || graph.type(value).count() != operand.count()) return false;
    const std::size_t last = last_long_dimension(graph.type(value).dims());
    return later.attributes["perm"].integers()[last] !=
           static_cast<std::int64_t>(last_long_dimension(graph.type(later.inputs[0]).dims()));
  });
  return is_transposed == (innermost == last_long_dimension(operand.dims()));
}

// Whether the same pass could also serve a reduction of the same shape over the dimensions that this one keeps.
bool meets_row_reduction(const Graph& graph, const Node& node, const Chunking& chunking) {
  const std::set<ValueId> later = downstream(graph, node.outputs);
  return std::ranges::any_of(graph.nodes(), [&](NodeId id) {
    const Node& other = graph[id];
    if (info(other.primitive).family != Family::reduction || later.contains(other.outputs[0]) ||
        graph.type(other.inputs[0]).dims() != chunking.shape) {
      return false;
    }
    const std::vector<bool> reduced = reduced_dimensions(other, chunking.shape.size());
    // A dimension that both keep is a batch. A batch of one must add in the same order as any other.
    for (std::size_t i = 0; i < reduced.size(); ++i) {
      if (reduced[i] == chunking.reduced[i] && (chunking.shape[i] != 1 || !reduced[i])) return false;
    }
    return std::ranges::any_of(downstream(graph, other.outputs), [&](ValueId value) {
      return value == node.outputs[0] || (graph[value].output_count > 0 && !later.contains(value));
    });
  });
}

// A chunk takes whole dimensions, innermost first, and then equal parts of the one that makes it too long.
Chunking fill_chunk(Chunking chunking, std::span<const std::size_t> dimensions, std::int64_t length,
                    Assumptions& assumptions) {
  for (const std::size_t i : dimensions) {
    const Size& extent = chunking.shape[i];
    const std::optional<std::int64_t> most =
        extent.is_constant() ? extent.offset() : assumptions.range(extent, 1, length).most;
    if (most && *most <= length && i != dimensions.back()) {
      chunking.whole[i] = true;
      length /= std::max<std::int64_t>(*most, 1);
      continue;
    }
    chunking.dimension = i;
    chunking.length = length;
    // Short chunks keep the last one's padding a small share of an extent that is not known.
    if (!extent.is_constant() && length == inner_chunks.length) {
      chunking.length = std::max(assumptions.range(extent, length, 4 * length).least.value_or(0) / 4, length / 4);
    }
    if (extent.is_constant() && extent.offset() % length != 0) {
      const double equal_part = typical(extent) / ceil_ratio(typical(extent), static_cast<double>(length));
      chunking.length = round_up(equal_part, static_cast<int>(std::bit_floor(std::max<std::uint64_t>(length / 8, 1))));
    }
    break;
  }
  return chunking;
}

}  // namespace

std::optional<Chunking> choose_chunking(const Graph& graph, const Sources& sources, const Node& node,
                                        const Machine& machine, Assumptions& assumptions) {
  const TensorType& type = graph.type(node.inputs[0]);
  const bool is_scan = info(node.primitive).family == Family::scan;
  if (type.count() == 0 || bit_width(type.dtype) < 8 || (node.primitive == Primitive::mean && !is_float(type.dtype))) {
    return {};
  }
  Chunking chunking{type.dims(), type.dims(), reduced_dimensions(node, type.dims().size()),
                    std::vector<bool>(type.dims().size())};

  // The reduced dimensions, and how many of them lie inside all kept ones.
  std::vector<std::size_t> reduced;
  std::size_t contiguous = 0;
  Size count = 1;
  Size run = 1;
  Size kept = 1;
  chunking.is_product = node.attributes["product"] == true;
  const MemoryOrder order = memory_order(graph, sources, node.inputs[0], chunking.is_product);
  for (const std::size_t i : order.dimensions) {
    (chunking.reduced[i] ? count : kept) = (chunking.reduced[i] ? count : kept) * chunking.shape[i];
    if (!chunking.reduced[i]) continue;
    reduced.push_back(i);
    if (kept == 1) std::tie(contiguous, run) = std::pair(reduced.size(), count);
  }
  if (reduced.empty()) return {};

  if (contiguous == reduced.size() || assumptions.exceeds(run, short_run - 1)) {
    ChunkSizes sizes = machine.is_cpu() ? inner_chunks_on_cpu : inner_chunks;
    if (!chunking.is_product && is_operand_used_again(graph, node)) {
      sizes.most_unsplit *= machine.is_cpu() ? 4 : most_row_threads(machine) / machine.max_threads;
      if (!is_scan && is_written_transposed(graph, node, reduced[0])) sizes.most_unsplit = most_transposed_row;
    }
    if (order.is_disputed && !is_scan && !machine.is_cpu()) sizes.most_unsplit = most_transposed_row;
    if (!assumptions.exceeds(count, sizes.most_unsplit)) return {};
    // Short chunks leave a block threads for the other load's contiguous dimension.
    if (order.is_disputed && !is_scan && !machine.is_cpu())
      return fill_chunk(chunking, reduced, outer_chunks.length, assumptions);
    // Rows that would leave threads idle are taken end to end.
    const std::size_t innermost = reduced[0];
    const bool is_even = graph.facts.divides(whole_row, chunking.shape[innermost]) == Truth::yes;
    for (std::size_t next = innermost;
         !is_even && reduced.size() > 1 && reduced[1] + 1 == next && order.continues_next[reduced[1]]; --next) {
      chunking.shape[innermost] = chunking.shape[innermost] * std::exchange(chunking.shape[reduced[1]], 1);
      reduced.erase(reduced.begin() + 1);
    }
    return fill_chunk(chunking, reduced, sizes.length, assumptions);
  }

  const std::span outer = std::span(reduced).subspan(contiguous);
  chunking.is_crossed = !is_scan && !chunking.is_product && contiguous == 0 && !machine.is_cpu() &&
                        meets_row_reduction(graph, node, chunking) &&
                        assumptions.range(kept, most_crossed_width, most_crossed_width).most == most_crossed_width;
  if (chunking.is_crossed) {
    // Enough blocks to fill the chip, and then as many rows to a block as a plain f32 sum can bear.
    const std::int64_t width = assumptions.range(kept, 128, most_crossed_width).most.value();
    const std::int64_t rows_at_once = std::max<std::int64_t>(4096 / width, 1);
    const std::int64_t rows =
        assumptions.range(count, 4096 * rows_at_once, 8192 * rows_at_once).most.value_or(16384 * rows_at_once);
    return fill_chunk(chunking, outer, rows / 512, assumptions);
  }
  Size length = 1;
  for (const std::size_t i : outer) length = length * chunking.shape[i];
  std::int64_t most = contiguous > 0 ? most_unsplit_around_run : outer_chunks.most_unsplit;
  if (is_scan || node.attributes["over_chunks"] == true) most = most_looped_outer;
  if (chunking.is_product && !machine.is_cpu() && typical(kept) < results_to_a_processor * machine.speed.processors) {
    if (!assumptions.exceeds(length, 2 * split_depth)) return {};
    if (!assumptions.exceeds(length, 64 * split_depth)) return fill_chunk(chunking, outer, split_depth, assumptions);
  }
  if (!assumptions.exceeds(length, most)) return {};
  const bool is_very_long = assumptions.exceeds(length, outer_chunks.most_unsplit * outer_chunks.length);
  return fill_chunk(chunking, outer, is_very_long ? outer_chunks.most_unsplit : outer_chunks.length, assumptions);
}

}  // namespace fusible::kernel
