#pragma once

#include "kernels/llvm/jit/microkernel.h"
#include "kernels/registry.h"

namespace pirogue::jit {

/// The kernels for convolutions, matmuls, pooling and attention.
std::vector<KernelDef> layer_kernels();

/// All that the kernel of a layer may use. Empty for any other site.
Microkernels layer_microkernels(const Site& site);

}  // namespace pirogue::jit
