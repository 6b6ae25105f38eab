#pragma once

#include "pir/operation.h"

namespace pirogue::expr {

/// Rebuilds index arithmetic from its normal form, moves each computation out of the loops that it does not depend on,
/// and removes what is repeated or unused. No floating-point result changes. A loop of one trip or none is dissolved,
/// and every other stays the op that it was.
void simplify_loops(Block& kernel);

/// The same, but for the index arithmetic.
void tidy(Block& kernel);

}  // namespace pirogue::expr
