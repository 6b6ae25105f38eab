#pragma once

#include "executor/executable.h"
#include "support/machine_code.h"

namespace pirogue {

/// Generates, for `cpu_target()`, all the code that the kernels of a plan need, and sets their descriptors. Branches
/// and loops are left to the runtime, since code for a whole one serves only one set of shapes.
CodeImage precompile(PlannedProgram& planned, const KernelRegistry& registry);

}  // namespace pirogue
