#pragma once

#include "pir/builder.h"
#include "pir/program.h"

namespace pirogue::tensor {

/// Folds each small integer tensor whose elements inference knows to a constant, or to one `tensor.sizes` of the
/// program's inputs. No activation then stays live only for its shape.
///
///   gather(shape(conv(%x)), 0) * 2    =>    sizes %x {values = [2 * N]}
void fold_shapes(Program& program);

/// The same for one value. Null if the sizes of the inputs do not determine its elements.
Value* from_input_sizes(Builder& b, const Program& program, const Value& value);

/// What a `tensor.sizes` gives, as arithmetic on the shapes of its operands, which names no symbol.
Value* unfolded_sizes(Builder& b, const Operation& op);

}  // namespace pirogue::tensor
