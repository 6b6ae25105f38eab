#pragma once

#include "kernels/registry.h"
#include "pir/program.h"

namespace pirogue {

/// Computes the ops whose operands are all constant, with the fallback back end. An op stays for run time if its
/// result would be much larger than its operands, or if it fails: its branch may never be taken.
///
///     %t = transpose %weights    =>    %t = constant
void fold_constants(Program& program, const KernelRegistry& registry);

}  // namespace pirogue
