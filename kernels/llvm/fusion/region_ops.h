#pragma once

#include "kernels/llvm/fusion/region_builder.h"

namespace pirogue::jit {

/// Whether there is a lowering for a tensor op inside a region, given suitable shapes.
bool has_lowering(const Operation& op);

/// Lowers `block`, whose tensor ops have static shapes and no regions. It first rewrites those that have no loops of
/// their own, so the terminator's operands may change. Throws `Declined` for what is too large.
void lower_tensor_ops(RegionBuilder& b, Block& block);

}  // namespace pirogue::jit
