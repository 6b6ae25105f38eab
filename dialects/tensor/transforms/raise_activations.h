#pragma once

#include "pir/program.h"

namespace pirogue::tensor {

/// Raises the activations that exporters decompose, so that they fuse into the epilogue of a convolution or a matmul.
///
///   x * sigmoid(x)                =>    silu(x)
///   x * hard_sigmoid(x)           =>    hard_swish(x)
///   x * clamp(x + 3, 0, 6) / 6    =>    hard_swish(x)
void raise_activations(Program& program);

}  // namespace pirogue::tensor
