#pragma once

#include "kernel/ir/ir.h"

// What is done to a kernel's statements once they are all there.
namespace fusible::kernel {

/// Drops the statements whose results nothing reads.
void remove_unused(Kernel& kernel);

/// Moves each body's reads of buffers, and what their addresses need, to its start, so that all are in flight at once.
void issue_reads_first(Kernel& kernel);

/// Puts an `Await` after the addresses of the first reads are worked out. A kernel of several loop nests has one in
/// each nest's branch.
void await_inputs(Kernel& kernel, bool has_several_nests);

/// Software pipelining: in a loop, each read that `prefetches` is issued a turn ahead, so that it is in flight while
/// the turn before computes. It leaves statements for `remove_unused`.
void pipeline_reads(Kernel& kernel);

/// In each function, makes a `Copy` of a read that is only written to a shared array.
void copy_asynchronously(Kernel& kernel);

/// The 32-bit registers that a thread's values fill at the worst point.
int live_registers(const Kernel& kernel);

}  // namespace fusible::kernel
