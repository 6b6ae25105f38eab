#pragma once

#include "dialects/paddle/signature.h"
#include "pir/program.h"

namespace pirogue::paddle {

/// Legalises a program for a file of `era`. What remains is Paddle ops with a signature there, weights, `cf.if`,
/// `cf.while`, `cf.list_new`, and for Paddle 3 state. Gradients are expanded. Any other op is lowered, and raised to
/// ops that both versions have; if that is impossible, it fails with the op's name. A list is copied if it is read
/// after a write, so the file may update lists in place.
///
///     %y = paddle.masked_fill %x, %mask, %v    =>    %y = paddle.where %mask, %v, %x    (Paddle 2)
void legalize(Program& program, Era era);

}  // namespace pirogue::paddle
