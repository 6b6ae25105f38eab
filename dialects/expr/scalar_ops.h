#pragma once

#include "pir/context.h"

namespace pirogue::expr {

void add_scalar_ops(Dialect& dialect);

}  // namespace pirogue::expr
