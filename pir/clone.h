#pragma once

#include <map>

#include "pir/program.h"

namespace pirogue {

/// A deep copy, which shares only the elements of weights.
Program clone(const Program& program);
/// The same, but the inputs named take only these sizes. -1 leaves a size as it is.
Program with_input_shapes(const Program& program, const std::map<std::string, Shape>& shapes);

}  // namespace pirogue
