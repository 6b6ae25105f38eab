#pragma once

#include "pir/operation.h"

namespace pirogue::tensor {

/// Replaces each loop of a few known trips over a short body by that many copies of the body.
///
///   %y = while {trips = "2"} (%h = %x) { yield f(%h) }    =>    %y = f(f(%x))
void unroll_loops(Block& block);

}  // namespace pirogue::tensor
