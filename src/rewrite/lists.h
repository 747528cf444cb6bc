#pragma once

#include <cstdint>
#include <numeric>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

namespace fusible {

/// Many short lists in one array, in compressed sparse row (CSR) form.
template <class Item>
class Lists {
 public:
  Lists() = default;
  /// Each entry has the number of its list. Items keep their order.
  Lists(std::size_t count, std::span<const std::pair<std::uint32_t, Item>> entries)
      : starts_(count + 1), items_(entries.size()) {
    for (const auto& [list, item] : entries) ++starts_[list];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (const auto& [list, item] : std::views::reverse(entries)) items_[--starts_[list]] = item;
  }

  /// Empty past the last.
  [[nodiscard]] std::span<const Item> operator[](std::size_t list) const {
    if (list + 1 >= starts_.size()) return {};
    return std::span(items_).subspan(starts_[list], starts_[list + 1] - starts_[list]);
  }

 private:
  std::vector<std::uint32_t> starts_;
  std::vector<Item> items_;
};

}  // namespace fusible
