#pragma once

#include "executor/executable.h"

namespace pirogue {

/// Fails, naming the input, unless `given` has exactly the program's inputs, each with its dtype, rank and sizes.
void check_inputs(const Program& program, const NamedTensors& given);

}  // namespace pirogue
