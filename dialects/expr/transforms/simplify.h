#pragma once

#include "pir/operation.h"

namespace pirogue::expr {

/// Rebuilds index arithmetic from its normal form, moves each computation out of the loops that it does not depend on,
/// and removes what is repeated or unused. No floating-point result changes. A loop of at most one trip is inlined,
/// and every other keeps its identity.
///
///     for i { for j { load %x, (i * n + j) / n } }    =>    for i { for j { load %x, i } }
void simplify_loops(Block& kernel);

/// The same, without rebuilding the index arithmetic.
void tidy(Block& kernel);

}  // namespace pirogue::expr
