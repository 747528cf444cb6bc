#include "support/hash.h"

#include <boost/hash2/sha2.hpp>

namespace fusible {

std::string digest(std::string_view bytes) {
  boost::hash2::sha2_256 hash;
  hash.update(bytes.data(), bytes.size());
  return to_string(hash.result());
}

}  // namespace fusible
