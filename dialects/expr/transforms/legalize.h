#pragma once

#include "pir/operation.h"

namespace pirogue::expr {

/// Leaves only ops that a CPU has instructions for, and `expr.call`. In f32, exp, log, tanh and erf become their
/// approximations, which stay in vector registers, and so do sin and cos where they `may_use_f64`.
///
///     %y = expr.atan2 %a, %b      ->      %y = expr.call %a, %b {callee = "atan2f"}
void legalize(Block& block, bool may_use_f64 = true);

/// The part of that which every target needs: powers of integers, and casts from floats to u64, become simpler ops.
void expand_integer_ops(Block& block);

/// Turns each cast from or to a half type into arithmetic on its bits, but for those from and to `native`.
void expand_half_casts(Block& block, std::optional<DType> native = std::nullopt);

}  // namespace pirogue::expr
