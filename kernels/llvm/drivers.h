#pragma once

#include "kernels/llvm/jit/microkernel.h"
#include "kernels/registry.h"

/// The kernels that are C++ around microkernels. They need no LLVM, so the runtime has them too.
namespace pirogue::jit {

std::vector<KernelDef> driver_kernels();

/// All that the driver of `site` may use, whatever the shapes.
Microkernels microkernels_of(const Site& site);
/// The distinct ones of a program at the stage `kernel`, with names that are unique.
Microkernels microkernels_of(const Program& program);

}  // namespace pirogue::jit
