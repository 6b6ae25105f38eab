#pragma once

#include "kernels/kernel.h"
#include "kernels/llvm/fusion/region_builder.h"

namespace pirogue::jit {

/// Fills the empty `kernel` with the branch or loop of `site`, for the shapes of `signature`, or throws `Declined`.
/// The kernel's context must have the dialects `expr` and `tensor`. That of `site` is only read.
///
///     cf.while %c, %x do(%h: f32[8]) {        %h = expr.alloca {dtype = f32, count = 8}
///       %next = tensor.tanh %h          =>    expr.while do {
///       cf.yield %again, %next                  %0 = expr.load %h, %all : f32[8]
///     }                                         %1 = expr.tanh %0
///                                               expr.store %h, %all, %1
///                                               expr.yield %again
///                                             }
RegionData lower_region(const Site& site, const Signature& signature, Program& kernel);

}  // namespace pirogue::jit
