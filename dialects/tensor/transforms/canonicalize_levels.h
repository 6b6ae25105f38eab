#pragma once

#include "pir/program.h"

namespace pirogue::tensor {

/// Keeps tensors as levels for as long as it can, and brings activations to u8, which is what CPUs multiply.
///
///   gather(dequantize(table), ids)               =>    dequantize(gather(table, ids))
///   reshape(dequantize(x))                       =>    dequantize(reshape(x))
///   quantize(max_pool(dequantize(x)))            =>    max_pool(x), if the two undo each other
///   dequantize(quantize(x) {to = i8}, zero)      =>    dequantize(quantize(x) {to = u8}, zero + 128)
///   cast(integer_matmul(a, b)) {to = f32}        =>    integer_matmul(a, b) {to = f32}
void canonicalize_levels(Program& program);

/// Whether the scale and the zero point of a `quantize` or a `dequantize` have rank 0.
bool is_per_tensor(const Operation& op);

}  // namespace pirogue::tensor
