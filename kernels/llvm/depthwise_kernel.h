#pragma once

#include "kernels/registry.h"

namespace pirogue::jit {

/// The kernel for 2-D depthwise convolutions by a constant filter, with the element-wise ops after them. It takes
/// the image's sizes at run time, where oneDNN spends longer on preparing each new size than on computing it.
KernelDef depthwise_kernel();

}  // namespace pirogue::jit
