#pragma once

#include "kernels/registry.h"

namespace pirogue::jit {

/// The kernel for a whole `cf.if` or `cf.while` over small tensors: one function, with its values in registers. Large
/// tensors may be indexed, multiplied by, and updated in place. It is compiled when its shapes are first met.
KernelDef region_kernel(std::string op);

}  // namespace pirogue::jit
