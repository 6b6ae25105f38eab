#pragma once

#include "dialects/paddle/signature.h"

/// Where Paddle 2.6.2 and 3.3.1 do not do what their own ops mean.
namespace pirogue::paddle {

/// Whether that Paddle has the op, but its predictor fails on it or changes its result. It is then written in pieces.
bool is_mishandled(const Operation& op, Era era);
/// Adds to, or rewords, the ops that are right in that Paddle only so.
void work_around_faults(Block& body, Era era);

}  // namespace pirogue::paddle
