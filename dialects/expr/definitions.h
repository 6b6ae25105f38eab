#pragma once

#include "pir/context.h"
#include "pir/inference.h"

/// What the files that define expr ops share.
namespace pirogue::expr {

void add_arithmetic_ops(Dialect& dialect);
void add_statements(Dialect& dialect);

/// The type of an operand that must be a scalar or a vector.
const Type& lanes_operand(const Inference& c, size_t index);
/// The one type of the operands from `first` on.
Type common_operand_type(const Inference& c, size_t first);

}  // namespace pirogue::expr
