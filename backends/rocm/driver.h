#pragma once

#include <filesystem>
#include <string>

#include "backends/gpu/driver.h"
#include "backends/gpu/tools.h"

namespace fusible::rocm {

/// `ROCM_PATH`, else /opt/rocm.
std::filesystem::path rocm_path();
/// Such as "libhiprtc": the copy that the process uses, else that of `rocm_path`, else the loader's.
gpu::SharedLibrary rocm_library(const std::string& stem);
/// "6.3.42134", from what `hipRuntimeGetVersion` gives.
std::string release_text(int version);

/// A `gpu::DriverLoader`.
const gpu::Driver& driver();

}  // namespace fusible::rocm
