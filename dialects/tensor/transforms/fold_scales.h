#pragma once

#include "pir/program.h"

namespace pirogue::tensor {

/// Folds the constant per-channel multiplications and additions that follow a convolution or a matmul, which is
/// what a batch norm lowers to, into its weights and one bias. It leaves the bias's arithmetic to constant folding.
///
///   (conv(x, w) + b) * k + c    =>    conv(x, w * k) + (b * k + c)
void fold_scales(Program& program);

}  // namespace pirogue::tensor
