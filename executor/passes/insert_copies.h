#pragma once

#include "pir/program.h"

namespace pirogue {

/// Some ops take over an operand's memory: an in-place kernel, a loop for each initial value, and a region for
/// each value that it yields. That is safe only if the value is the program's own, is not needed on a later trip
/// of a loop, and is never read again. Everywhere else this pass hands over a `kernel.copy`.
///
///     %b = update_slice %a, ...          %c = copy %a
///     return %a, %b                =>    %b = update_slice %c, ...
///                                        return %a, %b
void insert_copies(Program& program);

}  // namespace pirogue
