#pragma once

#include "dialects/paddle/signature.h"
#include "pir/program.h"

namespace pirogue::paddle {

/// Leaves only what a file of `era` can hold, with the same meaning: Paddle ops that have a signature there,
/// constants that are to be saved as weights, `cf.if`, `cf.while` and `cf.list_new`. Any other op is lowered, and its
/// pieces are raised to ops that both Paddles have. Fails with the name of one for which that is not enough.
///
/// A list that an op changes is not used afterwards, so the file may change it in place.
void restate(Program& program, Era era);

}  // namespace pirogue::paddle
