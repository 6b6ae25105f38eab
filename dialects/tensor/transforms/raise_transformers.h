#pragma once

#include "pir/program.h"

namespace pirogue::tensor {

/// Raises GELU and the norms, in f32, where an exporter has decomposed them.
///
///   x / 2 * (1 + erf(x / sqrt(2)))                             =>    gelu(x)
///   x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))    =>    gelu(x) {approximate}
///   c = x - mean(x);  c / sqrt(mean(c * c) + e) * w + b        =>    layer_norm(x, w, b) {epsilon = e}
///   x / sqrt(mean(x * x) + e) * w                              =>    rms_norm(x, w) {epsilon = e}
void raise_composites(Program& program);

/// Raises attention and RoPE, and then runs the two below. In a half type, only attention over a cache is raised.
///
///   softmax(q @ k * s + bias) @ v                    =>    attention(q, transpose(k), v, bias) {scale = s}
///   softmax(select(mask, -inf, q @ k)) @ v           =>    attention(..., select(mask, -inf, 0)) {bias_fills}
///   x * cos + concat(-x[half:], x[:half]) * sin      =>    rope(x, cos, sin)
void raise_attention(Program& program);

/// Has each attention read its keys, values and mask as they are stored.
///
///   attention(q, repeat(k, 4), repeat(v, 4))         =>    attention(q, k, v) {groups = 4}
///   attention(q, cast(k), cast(v))                   =>    attention(q, k, v)
///   attention(q, k, v, bias[..., :length(k)])        =>    attention(q, k, v, bias) {slices_bias}
void absorb_attention_operands(Program& program);

/// Fuses the projections of an attention's queries, keys and values where they share an input.
///
///   x @ wq,  x @ wk,  x @ wv                         =>    three slices of x @ concat(wq, wk, wv)
void fuse_projections(Program& program);

}  // namespace pirogue::tensor
