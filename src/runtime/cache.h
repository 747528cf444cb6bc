#pragma once

#include <string>

#include "kernel/backend.h"

// One file for each build, named by a hash of all that went into it. Trouble with the disk only costs time.
namespace fusible::runtime {

/// Adds the products and usage that are stored under `key`. False if there are none, or they are damaged.
bool read_cached(const std::string& key, kernel::Build& build);

/// Then drops the entries that were used longest ago, down to the limit.
void write_cached(const std::string& key, const kernel::Build& build);

}  // namespace fusible::runtime
