#pragma once

#include <cstddef>
#include <map>
#include <type_traits>
#include <vector>

namespace fusible {

/// The items that have equal keys, together. Groups are in the order of their first members, and keep the items' order.
template <class Item, class Key>
std::vector<std::vector<const Item*>> grouped_by(const std::vector<Item>& items, Key key) {
  std::vector<std::vector<const Item*>> groups;
  std::map<std::invoke_result_t<Key, const Item&>, std::size_t> places;
  for (const Item& item : items) {
    const auto [place, is_new] = places.try_emplace(key(item), groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(&item);
  }
  return groups;
}

}  // namespace fusible
