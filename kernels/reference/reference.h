#pragma once

#include "kernels/registry.h"
#include "pir/context.h"

/// Every op, computed plainly: in double or int64, rounded once. It is the oracle for the other back ends.
namespace pirogue::reference {

/// Has kernels for the built-in ops, and for each op of `context` that has a formula.
Backend backend(const Context& context);

}  // namespace pirogue::reference
