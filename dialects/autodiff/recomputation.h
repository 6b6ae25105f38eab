#pragma once

#include <unordered_set>

#include "pir/operation.h"

namespace pirogue::autodiff {

/// How a backward program gets values of one forward block.
struct Recomputation {
  Values saved;
  /// To be run again, in this order, on the saved values and those from outside the block.
  std::vector<const Operation*> repeated;
};

/// Rematerializes a value if that is cheap and saves nothing more, or if it is loop-invariant.
Recomputation plan_recomputation(const Block& block, const std::unordered_set<const Value*>& needed);

}  // namespace pirogue::autodiff
