#pragma once

#include "kernels/registry.h"
#include "pir/program.h"

namespace pirogue {

/// Runs each loop that reads only constants, with the fallback back end, and puts its results in its place. A loop
/// that takes too many trips or bytes, or that fails, is left for run time.
///
///     %r = while %true, %one { 10 trips of %x * 2 }    =>    %r = constant 1024
void evaluate_loops(Program& program, const KernelRegistry& registry);

}  // namespace pirogue
