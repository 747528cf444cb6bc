#include "onnx/einsum.h"

#include <algorithm>
#include <cctype>
#include <ranges>
#include <string>
#include <utility>

namespace fusible::onnx {
namespace {

/// A label for each axis. Those of an ellipsis count down to 1, so that they line up from the right, and come before
/// every letter.
using Labels = std::u16string;

constexpr std::size_t most_ellipsis_axes = 32;

bool has_label(const Labels& labels, char16_t label) { return labels.find(label) != Labels::npos; }

template <class Test>
Labels labels_where(Labels labels, const Test& test) {
  std::erase_if(labels, [&](char16_t label) { return !test(label); });
  return labels;
}

Labels read_labels(std::string_view text, std::size_t ellipsis_axes) {
  const std::size_t ellipsis = text.find("...");
  require(ellipsis == std::string_view::npos || ellipsis_axes <= most_ellipsis_axes, "the ranks do not fit");
  Labels labels;
  for (std::size_t i = 0; i < text.size(); i += i == ellipsis ? 3 : 1) {
    if (i == ellipsis) {
      for (std::size_t axis = ellipsis_axes; axis > 0; --axis) labels.push_back(static_cast<char16_t>(axis));
    } else {
      require(std::isalpha(static_cast<unsigned char>(text[i])) != 0, "a label is no letter");
      labels.push_back(static_cast<char16_t>(text[i]));
    }
  }
  return labels;
}

class Contraction {
 public:
  explicit Contraction(Call& call) : call_(call) {
    std::string equation = call.attribute("equation").string();
    std::erase(equation, ' ');
    const std::size_t arrow = equation.find("->");
    const std::string left = equation.substr(0, arrow) + ",";
    for (std::size_t start = 0, comma = 0; (comma = left.find(',', start)) != std::string::npos; start = comma + 1) {
      const ValueId x = call.operand(factors_.size());
      const std::size_t rank = call.dims(x).size();
      factors_.push_back({x, read_labels(left.substr(start, comma - start), rank + 3 - (comma - start))});
      require(factors_.back().labels.size() == rank, "the ranks do not fit");
    }
    require(factors_.size() == call.operands().size(), "an operand has no labels");

    Labels all = labels_from(0);
    std::ranges::sort(all);
    Labels distinct = all;
    distinct.erase(std::ranges::unique(distinct).begin(), distinct.end());
    const std::size_t spread =
        labels_where(distinct, [](char16_t label) { return label <= most_ellipsis_axes; }).size();
    const auto stands_once = [&](char16_t label) { return label > spread && std::ranges::count(all, label) == 1; };
    result_ = arrow == std::string::npos ? read_labels("...", spread) + labels_where(all, stands_once)
                                         : read_labels(equation.substr(arrow + 2), spread);
  }

  ValueId run() {
    Factor total = diagonal_of(factors_.front());
    for (std::size_t i = 1; i < factors_.size(); ++i) {
      const Factor next = diagonal_of(factors_[i]);
      const Labels later = labels_from(i + 1) + result_;
      const Factor left = summed(total, later + next.labels);
      total = multiplied(left, summed(next, later + total.labels), later);
    }
    return arranged(summed(total, result_), result_);
  }

 private:
  struct Factor {
    ValueId value;
    Labels labels;
  };

  [[nodiscard]] Labels labels_from(std::size_t first) const {
    Labels all;
    for (const Factor& factor : factors_ | std::views::drop(first)) all += factor.labels;
    return all;
  }

  [[nodiscard]] Shape sizes(const Factor& x, const Labels& labels) const {
    Shape shape;
    for (const char16_t label : labels) shape.push_back(call_.dims(x.value)[x.labels.find(label)]);
    return shape;
  }

  /// Of a label that stands twice, the first place comes first.
  [[nodiscard]] ValueId arranged(Factor x, const Labels& order) const {
    std::vector<std::int64_t> perm;
    for (const char16_t label : order) {
      require(has_label(x.labels, label), "a label of the result is not an operand's, or stands twice");
      perm.push_back(static_cast<std::int64_t>(x.labels.find(label)));
      x.labels[perm.back()] = 0;
    }
    return call_.add(Primitive::transpose, {x.value}, {{"perm", perm}});
  }

  /// Two axes of n, as one, have their diagonal at every n + 1 elements.
  [[nodiscard]] Factor diagonal_of(Factor x) const {
    for (const char16_t label : Labels(x.labels)) {
      if (x.labels.find(label) == x.labels.rfind(label)) continue;
      Labels others = x.labels;
      for (int copy = 0; copy < 2; ++copy) others.erase(others.rfind(label), 1);
      const ValueId square = arranged(x, others + label + label);
      Shape shape = call_.dims(square);
      const Size side = shape.back();
      shape.pop_back();
      require(shape.back() == side, "a diagonal's axes differ");
      shape.back() = side * side;
      x = {call_.slice(call_.reshape(square, shape), others.size(), 0, side * side, side + 1), others + label};
    }
    return x;
  }

  [[nodiscard]] Factor summed(const Factor& x, const Labels& needed) const {
    std::vector<std::int64_t> axes;
    for (std::int64_t axis = 0; axis < std::ssize(x.labels); ++axis) {
      if (!has_label(needed, x.labels[axis])) axes.push_back(axis);
    }
    if (axes.empty()) return x;
    return {call_.add(Primitive::sum, {x.value}, {{"axis", axes}, {"keep", false}}),
            labels_where(x.labels, [&](char16_t label) { return has_label(needed, label); })};
  }

  [[nodiscard]] Factor multiplied(const Factor& a, const Factor& b, const Labels& needed) const {
    const Labels shared = labels_where(a.labels, [&](char16_t label) { return has_label(b.labels, label); });
    const Labels batch = labels_where(shared, [&](char16_t label) { return has_label(needed, label); });
    const Labels depth = labels_where(shared, [&](char16_t label) { return !has_label(needed, label); });
    const Labels rows = labels_where(a.labels, [&](char16_t label) { return !has_label(shared, label); });
    const Labels columns = labels_where(b.labels, [&](char16_t label) { return !has_label(shared, label); });
    require(sizes(a, depth) == sizes(b, depth), "the sizes that are summed over differ");
    const auto matrices = [&](const Factor& x, const Labels& outer, const Labels& inner) {
      Shape shape = sizes(x, batch);
      shape.insert(shape.end(), {product(sizes(x, outer)), product(sizes(x, inner))});
      return call_.reshape(arranged(x, batch + outer + inner), shape);
    };
    const ValueId made = call_.add(depth.empty() ? Primitive::mul : Primitive::matmul,
                                   {matrices(a, rows, depth), matrices(b, depth, columns)});
    Shape shape = call_.dims(made);
    shape.resize(batch.size());
    for (const Shape& more : {sizes(a, rows), sizes(b, columns)}) shape.insert(shape.end(), more.begin(), more.end());
    return {call_.reshape(made, shape), batch + rows + columns};
  }

  Call& call_;
  std::vector<Factor> factors_;
  Labels result_;
};

}  // namespace

ValueId einsum(Call& call) { return Contraction(call).run(); }

}  // namespace fusible::onnx
