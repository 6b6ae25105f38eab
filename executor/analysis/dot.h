#pragma once

#include <string>

#include "executor/passes/bufferize.h"

namespace pirogue {

/// The dependency graph of every block in Graphviz's language, with regions as clusters. Captures are dashed;
/// with a plan, the reuse of a buffer is dotted.
std::string to_dot(const Program& program, const MemoryPlan* plan);

}  // namespace pirogue
