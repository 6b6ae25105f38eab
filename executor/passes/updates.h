#pragma once

#include "pir/program.h"

namespace pirogue {

/// Moves each `cf.set_state` to the end.
///
///     set_state %w, %next; %y = exp %x    =>    %y = exp %x; set_state %w, %next
void sink_updates(Program& program);

/// Puts all that changes the state last, after a `kernel.commit`, so that a call which fails or is interrupted changes
/// none. The element-wise kernels that only work out next values go there too, and so may write over the old.
///
///     %next = call { sub %w, %step }          %loss = call { ... }
///     %loss = call { ... }              =>    commit
///     set_state %w, %next                     %next = call { sub %w, %step }
///                                             set_state %w, %next
void order_updates(Program& program);

}  // namespace pirogue
