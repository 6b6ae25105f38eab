#pragma once

#include "executor/runtime/plan.h"

namespace pirogue::runtime {

/// Fails, naming the input, unless `given` has exactly the plan's inputs, each with its dtype, rank and sizes.
void check_inputs(const Plan& plan, const NamedTensors& given);

}  // namespace pirogue::runtime
