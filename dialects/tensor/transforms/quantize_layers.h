#pragma once

#include "pir/precision.h"
#include "pir/program.h"

namespace pirogue::tensor {

/// Quantises the constant weights of matmuls and embeddings, in blocks along K. In i8 it takes 1x1 convolutions too,
/// and has their activations rounded as they pass. Fails if a layer that is to be kept in float does not exist.
///
///   x @ w                 =>    quantized_matmul(x, levels, scales)
///   conv1x1(x, w)         =>    transpose(quantized_matmul(transpose(x), levels, scales))
///   gather(table, ids)    =>    dequantize(gather(levels, ids), gather(scales, ids))
void quantize_layers(Program& program, const Precision& precision);

/// The layers that it would quantise, each named after the variable that it gives in the source model. Those that share
/// their weights are listed once.
Strings layers_to_quantize(const Program& program, const Precision& precision);

}  // namespace pirogue::tensor
