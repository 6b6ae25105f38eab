#pragma once

#include "executor/executable.h"

namespace pirogue {

/// Takes a program at any stage to the stage `plan`, and turns that into thunks.
PlannedProgram plan_program(Program program, const KernelRegistry& registry, const CompileOptions& options);

}  // namespace pirogue
