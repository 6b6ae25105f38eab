#pragma once

#include "pir/program.h"

namespace pirogue::onnx {

/// Runtimes fuse a convolution into an integer kernel only if it lies directly between DequantizeLinear and
/// QuantizeLinear nodes. This moves what a batch norm and a ReLU leave in between, and makes the bias a constant.
///
///     quantize(relu(conv(x, dequantize(w, s)) * k + b))
///         =>    quantize(relu(dequantize(quantize(conv(x, dequantize(w, s * k)) + b))))
void arrange_qdq_convolutions(Block& body);

}  // namespace pirogue::onnx
