#pragma once

#include "pir/program.h"

namespace pirogue::tensor {

/// Raises GELU and layer norm, in f32, where an exporter has decomposed them.
///
///   x / 2 * (1 + erf(x / sqrt(2)))                             =>    gelu(x)
///   x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))    =>    gelu(x) {approximate}
///   c = x - mean(x);  c / sqrt(mean(c * c) + e) * w + b        =>    layer_norm(x, w, b) {epsilon = e}
void raise_composites(Program& program);

/// Raises attention, in f32, and fuses the projections of its queries, keys and values where they share an input.
///
///   softmax(q @ k * s + bias) @ v    =>    attention(q, transpose(k), v, bias) {scale = s}
///   x @ wq,  x @ wk,  x @ wv         =>    three slices of x @ concat(wq, wk, wv)
void raise_attention(Program& program);

}  // namespace pirogue::tensor
