#pragma once

#include "dialects/attributes.h"
#include "kernels/registry.h"
#include "pir/program.h"

namespace pirogue {

inline constexpr int64_t kMaxLanes = 8;

/// Most of the fallback back end's kernels use one thread. This pass moves those that do not depend on each other
/// together, and numbers them in their attribute `lane`. Such a group shares no memory, so it may run at once.
void place_side_by_side(Program& program, const KernelRegistry& registry);

/// How many ops just before this one belong to its group.
inline int64_t lane_of(const Operation& op) { return op.has_attr(kLaneAttr) ? op.attr(kLaneAttr) : 0; }

}  // namespace pirogue
