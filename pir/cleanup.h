#pragma once

#include "pir/operation.h"

namespace pirogue {

/// Applies each op's `simplify` until none matches.
void simplify(Block& block);

/// Replaces an op by an equal one that comes before it, in its own block or an enclosing one.
void eliminate_common_subexpressions(Block& block);

/// Removes what neither the block's terminator nor an effect depends on: ops, results of branches, and loop
/// carries, even those that feed only themselves.
void eliminate_dead_code(Block& block);

}  // namespace pirogue
