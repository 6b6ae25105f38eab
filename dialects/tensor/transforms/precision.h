#pragma once

#include "pir/program.h"

namespace pirogue::tensor {

/// Stores the operands and results of each product (convolution, matmul) in `half`, and what follows from those.
///
/// In f32 stay the inputs and outputs; the results of a sensitive op, and what follows from them up to the next
/// product; and all that follows from no product, such as arithmetic on shapes. Each carry of a loop has one type.
void lower_precision(Program& program, DType half);

}  // namespace pirogue::tensor
