#pragma once

#include "pir/program.h"

namespace pirogue::tensor {

/// Stores the operands and results of each convolution and matmul in `half`, and what is computed from those.
///
/// In f32 stay the inputs and outputs; the results of a sensitive op, and what follows from them up to the next
/// contraction; and all that follows from no contraction, such as shape arithmetic. Each loop carry has one type.
///
///   softmax(relu(x @ w))    =>    softmax(cast<f32>(relu(cast<half>(x) @ half w)))
void lower_precision(Program& program, DType half);

}  // namespace pirogue::tensor
