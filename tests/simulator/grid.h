#pragma once

#include <string>

#include "tests/simulator/kernel_interface.h"

namespace pirogue::simulator {

/// Runs every thread of a launch. Blocks run from last to first, and alternate their thread order, to expose a kernel
/// that depends on an order.
void run_grid(const std::string& name, const Entry& entry, const void* argument, Index grid_size, Index block_size);

}  // namespace pirogue::simulator
