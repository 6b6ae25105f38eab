#pragma once

#include "pir/program.h"

namespace pirogue::autodiff {

/// Leaves no op of the dialect. It must run before any pass that could merge or fold the values that they name.
void expand_gradients(Program& program);

/// The same, with no tidying after it: the ops that answer a request stand where it did. `autodiff.stop`
/// stays, for any gradient that is asked for later.
void answer_requests(Program& program);

}  // namespace pirogue::autodiff
