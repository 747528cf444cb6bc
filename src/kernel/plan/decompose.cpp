#include "kernel/plan/decompose.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "graph/primitives.h"
#include "graph/shapes.h"
#include "kernel/index/expression.h"
#include "kernel/plan/graph_maker.h"
#include "kernel/plan/online_softmax.h"
#include "kernel/plan/put_along.h"
#include "kernel/plan/sorting.h"

namespace fusible::kernel {
namespace {

// A core's tile would be nearly empty for a matrix with fewer elements.
constexpr double fewest_core_elements = 64;
constexpr double most_core_extent = 1 << 30;

bool can_take_core(const TensorType& type) {
  const auto is_in_reach = [](const Size& size) { return size != 0 && typical(size) < most_core_extent; };
  return type.rank() > 1 && is_float(type.dtype) && type.dtype != DType::f64 &&
         std::ranges::all_of(type.dims(), is_in_reach);
}

bool gains_from_core(const TensorType& a, const TensorType& b, const Machine& machine) {
  const bool has_rows = a.dim(-2) != 1 || !machine.is_cpu();
  return has_rows && b.dim(-1) != 1 && typical(b.dim(-2) * b.dim(-1)) >= fewest_core_elements;
}

bool is_packed(const TensorType& type) { return bit_width(type.dtype) < 8; }

// A row keeps its own bytes if it has a whole number of them.
Shape byte_shape(const TensorType& type) {
  const std::optional<Size> half = type.rank() > 0 ? exact_div(type.dim(-1), 2) : std::nullopt;
  if (!half) return {ceil_div(type.count(), 2)};
  Shape shape = type.dims();
  shape.back() = *half;
  return shape;
}

// The shape with `size` put in, so that it has the axis `-from_end`.
Shape with_axis(Shape shape, int from_end, const Size& size = 1) {
  shape.insert(shape.end() - (from_end - 1), size);
  return shape;
}

class Decomposer : GraphMaker {
 public:
  Decomposer(const Graph& region, const Machine& machine, Numerics numerics, const Products& products)
      : GraphMaker(region.facts),
        region_(&region),
        machine_(&machine),
        numerics_(numerics),
        products_(products),
        copies_(region.value_slots()) {}

  // None if it was to make an online softmax, for which it keeps even small matmuls, and found no attention.
  std::optional<Graph> run() && {
    for (const GraphInput& input : region_->inputs()) {
      const TensorType& own = region_->type(input.value);
      copies_[input.value.index] =
          is_packed(own) ? unpack(graph.add_input("", {DType::u8, byte_shape(own)}), own) : graph.add_input("", own);
    }
    for (const NodeId id : region_->nodes()) {
      const ValueId value = (*region_)[id].outputs[0];
      const auto is_reduced = [&](ValueId input) { return reduced_.contains(input); };
      if (info((*region_)[id].primitive).family == Family::reduction ||
          std::ranges::any_of((*region_)[id].inputs, is_reduced))
        reduced_.insert(value);
      graph.set_name(copies_[value.index] = copy((*region_)[id]), (*region_)[value].name);
    }
    for (const GraphOutput& output : region_->outputs()) {
      const ValueId value = copies_[output.value.index];
      graph.add_output("", is_packed(graph.type(value)) ? pack(value) : value);
    }
    if (products_.has_online_softmax && !has_attention_) return std::nullopt;
    graph.remove_unused();
    return std::move(graph);
  }

 private:
  using enum Primitive;

  ValueId count_to(const Size& length) { return make(iota, {}, {{"length", length}}); }
  ValueId total(ValueId x, int axis) { return make(sum, {x}, {{"axis", axis}, {"keep", false}}); }
  ValueId stored_rows(ValueId x) {
    ValueId& made = stored_rows_[x];
    if (!made) made = stored(x, "each block of a product would work it out again");
    return made;
  }

  // The matrix comes first, so that its layout decides among loads of equal size.
  ValueId contract(ValueId matrix, ValueId rows, int axis) {
    const ValueId terms = make(mul, {matrix, rows});
    Shape shape = dims(terms);
    shape.erase(shape.end() + axis);
    return insert(sum, {terms}, {{"axis", axis}, {"product", numerics_ == Numerics::fast}}, {dtype(terms), shape});
  }
  ValueId expanded(ValueId x, int from_end) { return shaped(x, with_axis(dims(x), from_end)); }

  [[nodiscard]] bool takes_core(const Node& node) const {
    const TensorType& a = region_->type(node.inputs[0]);
    const TensorType& b = region_->type(node.inputs[1]);
    return !products_.are_summed && can_take_core(a) && can_take_core(b) &&
           (products_.has_online_softmax || gains_from_core(a, b, *machine_));
  }

  ValueId multiply_on_core(std::vector<ValueId> inputs, const TensorType& type) {
    const int parts = inputs.size() == 2 ? products_.parts : 1;
    const int inlined = static_cast<int>(products_.inlined);
    if (products_.has_online_softmax && inputs.size() == 2) {
      const ValueId attention = online_softmax(*this, inputs[0], inputs[1], type, parts);
      has_attention_ |= static_cast<bool>(attention);
      if (attention) return attention;
    }
    if (parts == 1 || products_.has_online_softmax)
      return insert(matmul, std::move(inputs), {{"inlined", inlined}}, type);
    // Products of one operand must still share it.
    Shape shape = dims(inputs[0]);
    shape.insert(shape.begin(), type.dims().size() - shape.size(), 1);
    ValueId& rows = rows_in_parts_[{inputs[0], shape.size()}];
    if (!rows) rows = repeated(shaped(inputs[0], shape), parts);
    shape = type.dims();
    shape.insert(shape.begin(), parts);
    const ValueId partial =
        insert(matmul, {rows, inputs[1]}, {{"parts", parts}, {"inlined", inlined}}, {DType::f32, shape});
    return as(type.dtype, total(stored(partial, "each part of the depth has its own"), 0));
  }

  // A GPU holds the row in registers from one pass to the next. A CPU would compute it again in each.
  ValueId sort(const Node& node) {
    ValueId& x = copies_[node.inputs[0].index];
    const bool is_computed = graph.producer(before_widening(graph, x)) != nullptr;
    if (machine_->is_cpu() && is_computed && passes_repeatedly(graph.type(x), node.attributes))
      x = stored(x, "a top-k reads it once for each result");
    return decompose_argsort(*this, x, node.attributes);
  }

  ValueId copy(const Node& node) {
    std::vector<ValueId> inputs;
    for (const ValueId input : node.inputs) inputs.push_back(copies_[input.index]);
    const TensorType& type = region_->type(node.outputs[0]);
    if (node.primitive == argsort) return sort(node);
    if (node.primitive == put_along) return decompose_put_along(*this, inputs, node.attributes, numerics_);
    if (node.primitive != matmul) return insert(node.primitive, std::move(inputs), node.attributes, type);
    if (takes_core(node)) return multiply_on_core(std::move(inputs), type);
    const DType real = numerics_ == Numerics::exact || type.dtype == DType::f64 ? DType::f64 : DType::f32;
    const DType wide = is_float(type.dtype) ? real : type.dtype;
    const ValueId b = as(wide, inputs[1]);
    const bool stores_rows = products_.inlined != Inlined::both && reduced_.contains(node.inputs[0]);
    const ValueId a = as(wide, stores_rows ? stored_rows(inputs[0]) : inputs[0]);
    return shaped(as(type.dtype, inputs.size() == 2 ? multiply(a, b) : multiply_in_groups(a, b, inputs[2])),
                  type.dims());
  }

  ValueId multiply(ValueId a, ValueId b) {
    if (dims(b).size() == 1) return total(make(mul, {a, b}), -1);
    if (dims(a).size() > 1) b = expanded(b, 3);
    return contract(b, expanded(a, 1), -2);
  }

  // A row's matrix is the last whose offset it has reached. A row that has none is zero.
  ValueId multiply_in_groups(ValueId a, ValueId b, ValueId offsets) {
    const ValueId rows = expanded(count_to(dims(a)[0]), 1);
    const ValueId reached = total(as(DType::i64, make(less_equal, {as(DType::i64, offsets), rows})), -1);
    const ValueId group = make(sub, {reached, scalar(1, DType::i64)});
    const ValueId nearest = make(max, {make(min, {group, scalar(dims(b)[0] - 1, DType::i64)}), scalar(0, DType::i64)});
    const ValueId matrices = make(gather, {b, nearest}, {{"axis", 0}});
    const ValueId products = contract(matrices, expanded(a, 1), -2);
    const ValueId started = make(less_equal, {scalar(0, DType::i64), group});
    const ValueId exists = make(logical_and, {started, make(less, {group, scalar(dims(b)[0], DType::i64)})});
    return make(select, {expanded(exists, 1), products, scalar(0, dtype(a))});
  }

  // The first of two elements is the low half of their byte.
  ValueId unpack(ValueId bytes, const TensorType& type) {
    const ValueId column = expanded(bytes, 1);
    const ValueId sixteen = scalar(16, DType::u8);
    const ValueId pairs = make(concat, {make(rem, {column, sixteen}), make(div, {column, sixteen})}, {{"axis", -1}});
    const ValueId codes = graph.type(pairs).count() == type.count()
                              ? pairs
                              : resized(shaped(pairs, {graph.type(pairs).count()}), -1, type.count());
    return insert(bitcast, {shaped(codes, type.dims())}, {}, type);
  }

  ValueId pack(ValueId x) {
    const TensorType type = graph.type(x);
    const Shape bytes = byte_shape(type);
    ValueId codes = insert(bitcast, {x}, {}, {DType::u8, type.shape});
    if (2 * product(bytes) != type.count()) codes = resized(shaped(codes, {type.count()}), -1, 2 * bytes[0]);
    const ValueId pairs = shaped(codes, with_axis(bytes, 1, 2));
    const auto half = [&](int which) {
      return make(slice, {pairs}, {{"axis", -1}, {"start", which}, {"stop", which + 1}});
    };
    const ValueId low = half(0);
    return shaped(make(add, {low, make(mul, {half(1), scalar(16, DType::u8)})}), bytes);
  }

  const Graph* region_;
  const Machine* machine_;
  Numerics numerics_;
  Products products_;
  bool has_attention_ = false;
  std::vector<ValueId> copies_;  // of the region's values
  std::set<ValueId> reduced_;    // those of them that come from a reduction
  std::map<ValueId, ValueId> stored_rows_;
  std::map<std::pair<ValueId, std::size_t>, ValueId> rows_in_parts_;
};

}  // namespace

Size rows_of(const Graph& graph, const Node& matmul) {
  const TensorType& a = graph.type(matmul.inputs[0]);
  const TensorType& b = graph.type(matmul.inputs[1]);
  Size rows = 1;
  for (int axis = -a.rank(); axis < -1; ++axis) {
    if (axis == -2 || -axis > b.rank() || b.dim(axis) == 1) rows = rows * a.dim(axis);
  }
  return rows;
}

bool has_few_rows(const Graph& region) {
  bool has_product = false;
  for (const NodeId id : region.nodes()) {
    const Node& node = region[id];
    if (node.primitive != Primitive::matmul) continue;
    has_product = true;
    // A sum reads a group's matrix again for each of its rows.
    const Size groups = node.inputs.size() > 2 ? region.type(node.inputs[1]).dim(0) : 0;
    if (region.facts.less_equal(rows_of(region, node), max(groups, most_summed_rows)) != Truth::yes) return false;
  }
  return has_product;
}

std::string to_string(const Products& products) {
  constexpr std::array inlined{"neither", "weights", "both"};
  return fmt::format("{} inlined={}{}", products.are_summed ? "sums" : "cores",
                     inlined.at(static_cast<std::size_t>(products.inlined)),
                     products.parts > 1 ? fmt::format(" parts={}", products.parts) : "");
}

Graph decompose(const Graph& region, const Machine& machine, Numerics numerics, const Products& products) {
  const auto count = [&](Primitive primitive) {
    return std::ranges::count_if(region.nodes(), [&](NodeId id) { return region[id].primitive == primitive; });
  };
  Products tried = products;
  tried.has_online_softmax &= !products.are_summed && count(Primitive::matmul) > 1 && count(Primitive::exp) > 0;
  if (std::optional<Graph> graph = Decomposer(region, machine, numerics, tried).run()) return *std::move(graph);
  tried.has_online_softmax = false;
  return Decomposer(region, machine, numerics, tried).run().value();
}

}  // namespace fusible::kernel
