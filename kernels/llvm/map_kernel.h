#pragma once

#include "kernels/registry.h"

namespace pirogue::jit {

/// The kernel for `expr.map`: vector code, split among the threads.
KernelDef map_kernel();

}  // namespace pirogue::jit
