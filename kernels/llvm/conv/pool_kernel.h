#pragma once

#include "kernels/registry.h"

namespace pirogue::jit {

/// The kernel for 2-D pooling with channels last, which takes its sizes at run time.
KernelDef pool_kernel();

}  // namespace pirogue::jit
