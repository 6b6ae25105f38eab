#pragma once

#include "kernels/registry.h"

/// Fusions on the CPU whose code is generated ahead of time.
namespace pirogue::fused {

/// Gives the descriptor of a fusion's variants. `add_code` generates code for scheduled loops, and gives its key.
std::string precompile_for_cpu(const Site& site, const std::vector<SymbolValues>& likely_sizes, int64_t vector_bytes,
                               const std::function<std::string(Program& loops)>& add_code);

/// The kernel for a site with such a descriptor, whose code is `MachineCode::current()`. It declines the shapes that no
/// variant serves.
Kernel link_for_cpu(const Site& site);

}  // namespace pirogue::fused
