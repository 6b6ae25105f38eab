#pragma once

#include "kernels/registry.h"
#include "pir/program.h"

namespace pirogue {

/// Orders each block's kernels for the lowest peak memory that their dependency graph allows, as far as a list
/// scheduler finds it. Control flow, effects and in-place updates stay where they are.
///
///     %a = broadcast %x          %a = broadcast %x
///     %b = broadcast %y    =>    %s = reduce %a
///     %s = reduce %a             %b = broadcast %y
///     %t = reduce %b             %t = reduce %b
void schedule_for_memory(Program& program);

/// Moves independent kernels that cannot fill the cores next to each other, and numbers them in their attribute `lane`.
/// They then get buffers of their own, so the runtime finds no edge between them and may start them together.
///
///     %a = top_k %x              %a = top_k %x
///     %e = exp %a          =>    %b = top_k %y {lane = 1}
///     %b = top_k %y              %e = exp %a
void group_side_by_side(Program& program, const KernelRegistry& registry);

}  // namespace pirogue
