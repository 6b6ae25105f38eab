#pragma once

#include "pir/program.h"

namespace pirogue::paddle {

/// Stores in i8 the float weights that hold whole numbers and are dequantised, before or after their layer.
///
///     %w = tensor.constant : f32[8, 4]            =>    %q = tensor.constant : i8[8, 4]
///     %y = paddle.mul %x, %w                            %w = tensor.dequantize %q, %one, %zero
///     %z = paddle.fake_dequantize_max_abs %y, %s        ...
void narrow_quantized_weights(Block& body);

}  // namespace pirogue::paddle
