#pragma once

#include "pir/program.h"

namespace pirogue::autodiff {

/// Replaces each `autodiff.gradient` by the backward ops, and leaves no op of the dialect. It must run before any pass
/// that could merge or fold the values that those name.
///
///   %y = exp %x;  %dx = gradient %y, %dy, %x    =>    %y = exp %x;  %dx = mul %dy, %y
void expand_gradients(Program& program);

/// The same, with no cleanup: the backward ops stand where the request did. `autodiff.stop` stays, for any gradient
/// that is asked for later.
void answer_requests(Program& program);

}  // namespace pirogue::autodiff
