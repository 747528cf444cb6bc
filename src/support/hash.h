#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace fusible {

/// SHA-256 in hex: the same on every machine, for keys that outlive a process.
std::string digest(std::string_view bytes);

/// For hash tables only.
inline std::size_t hash_combine(std::size_t seed, std::size_t value) {
  return (seed ^ value) * 0x9e3779b97f4a7c15U + (seed >> 29U);
}

}  // namespace fusible
