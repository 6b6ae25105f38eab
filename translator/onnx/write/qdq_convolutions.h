#pragma once

#include "pir/program.h"

namespace pirogue::onnx {

/// Runtimes fuse a convolution into an integer kernel only if it lies directly between DequantizeLinear and
/// QuantizeLinear nodes. This folds a batch norm into the scales, lets a ReLU be absorbed, and makes the bias a
/// constant.
///
///     quantize(relu(conv(x, dequantize(w, s)) * k + b)) {to = i8}
///         =>    quantize(relu(conv(x, dequantize(w, s * k)) + b)) {to = u8, range = [0, 127]}
void arrange_qdq_convolutions(Block& body);

}  // namespace pirogue::onnx
