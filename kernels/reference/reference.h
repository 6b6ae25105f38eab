#pragma once

#include "kernels/registry.h"
#include "pir/context.h"

/// A straightforward kernel for every op: in double or int64, rounded once. The oracle for the other back ends.
namespace pirogue::reference {

Backend backend();

/// Registers an interpreting kernel for each op that has a formula, in each dtype that has no reference kernel yet.
void add_formula_kernels(const Context& context, KernelRegistry& registry);

}  // namespace pirogue::reference
