#pragma once

#include <string>

#include "executor/analysis/buffer_assignment.h"

namespace pirogue {

/// The dependency graph of every block in Graphviz's language, with regions as clusters. Captures are dashed;
/// with a plan, the reuse of a buffer is dotted.
std::string to_dot(const Program& program, const BufferAssignment* plan);

}  // namespace pirogue
