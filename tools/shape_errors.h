#pragma once

#include "executor/runtime/shape_error.h"
#include "pir/program.h"

namespace pirogue {

/// Passes permute and reshape values, so a kernel's complaint may show shapes that the user never saw. This gives the
/// message of the op that refuses `inputs` in `source`, the program as it was read, whose types it overwrites. Where
/// only the data decide the shapes, it keeps the kernel's message, and says if `compiled` may have permuted them.
std::string explain(const runtime::ShapeError& error, const Program& compiled, Program source,
                    const NamedTensors& inputs);

}  // namespace pirogue
