#pragma once

#include "pir/operation.h"

namespace pirogue {

/// Canonicalizes: applies each op's `simplify` until none matches.
///
///   %y = mul %x, 1;  %z = transpose (transpose %y)    =>    %x
void simplify(Block& block);

/// Replaces an op by an equal one that dominates it.
///
///   %a = exp %x;  %b = exp %x;  add %a, %b    =>    %a = exp %x;  add %a, %a
void eliminate_common_subexpressions(Block& block);

/// Removes what is not live: ops, results of branches, and loop carries, even those that feed only themselves. The
/// block's terminator and the ops with side effects are the roots.
///
///   %a, %b = while (%i, %j) { yield f(%i), g(%j) };  return %a    =>    %a = while (%i) { yield f(%i) };  return %a
void eliminate_dead_code(Block& block);

}  // namespace pirogue
