#pragma once

#include "pir/operation.h"

namespace pirogue::cf {

/// Replaces each loop of a few known trips over a short body by that many copies of the body.
void unroll_loops(Block& block);

}  // namespace pirogue::cf
