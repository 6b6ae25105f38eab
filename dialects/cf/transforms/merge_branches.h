#pragma once

#include "pir/operation.h"

namespace pirogue::cf {

/// Joins `cf.if` ops of one block that test the same value, wherever data flow lets one move next to the other.
/// Inside the joined op, a result of the earlier one becomes what that branch yielded. Needs no types.
///
///   %a = if %c { yield %x } else { yield %unset }
///   %b = if %c { yield %a } else { yield %y }        =>    %b = if %c { yield %x } else { yield %y }
void merge_branches(Block& block);

}  // namespace pirogue::cf
