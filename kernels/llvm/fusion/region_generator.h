#pragma once

#include <memory>
#include <unordered_map>

#include "kernels/llvm/fusion/small_tensors.h"

namespace pirogue::jit {

/// What is generated in place of an op: the formula of an element-wise one, or the expansion of a composite. They are
/// built beforehand, because code is generated while other threads run the program, when no IR may be made.
using Substitutes = std::unordered_map<const Operation*, std::unique_ptr<Block>>;

/// Whether there is code for `op` itself, given substitutes.
bool can_generate(const Operation& op);

/// Generates a `RegionFunction` for the branch or loop of `site`, on these shapes. May throw `Declined`.
llvm::Function* generate_region(const Site& site, const Signature& signature, const Substitutes& substitutes,
                                llvm::Module& module, RegionData& data);

}  // namespace pirogue::jit
