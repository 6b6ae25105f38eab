#pragma once

#include "kernels/cuda/arguments.h"
#include "kernels/kernel.h"

namespace pirogue::cuda {

/// The arguments of a channels-last convolution or pooling, without pointers. Missing spatial axes are leading 1s. For
/// a gradient op, they describe the forward op.
WindowArguments window_arguments(const Operation& op, const Signature& signature);
/// The same window with input and output swapped.
WindowArguments reversed(WindowArguments window);

}  // namespace pirogue::cuda
