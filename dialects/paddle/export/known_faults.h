#pragma once

#include "dialects/paddle/signature.h"

/// Workarounds for bugs in Paddle 2.6.2 and 3.3.1.
namespace pirogue::paddle {

/// True if that Paddle's predictor fails on the op or miscomputes it. Such an op is written decomposed.
bool is_mishandled(const Operation& op, Era era);
/// Rewrites the ops that need help to be right in that Paddle. For example, for Paddle 2:
///
///     paddle.elementwise_max %x, %constant    =>    paddle.elementwise_max %constant, %x
void work_around_faults(Block& body, Era era);

}  // namespace pirogue::paddle
