#pragma once

#include "pir/operation.h"

namespace pirogue::cf {

/// Moves before a loop the ops of its body that read nothing which it changes. An op that may fail must not run
/// unless the loop does, so for those the loop is first put behind a test of its condition:
///
///   while %c { %k = f(%w); ... }    =>    if %c { %k = f(%w); while true { ... } }
void hoist_invariants(Block& block);

}  // namespace pirogue::cf
