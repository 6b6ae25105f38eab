#pragma once

#include "pir/operation.h"

namespace pirogue::cf {

/// Loop-invariant code motion. An op that may fail cannot be speculated, so for those the loop is first guarded by its
/// condition:
///
///   while %c { %k = f(%w); ... }    =>    if %c { %k = f(%w); while true { ... } }
void hoist_invariants(Block& block);

}  // namespace pirogue::cf
