#pragma once

#include "kernels/registry.h"

namespace pirogue {

/// Has layers read quantised weights and activations as they are, where a back end has a kernel for that. Every other
/// quantised weight becomes a float constant.
///
///   conv(dequantize(x), dequantize(w))               =>    integer_conv(x, w) * (x_scale * w_scale)
///   matmul(x, dequantize(w))                         =>    quantized_matmul(x, w in blocks)
void fuse_quantized(Program& program, const KernelRegistry& registry);

/// Gives each reader of a dequantised activation its own `dequantize`, which fuses with it, so that only the levels are
/// stored.
///
///   %x = dequantize %q;  f(%x);  g(%x)    =>    f(dequantize %q);  g(dequantize %q)
void sink_dequantizes(Program& program);

}  // namespace pirogue
