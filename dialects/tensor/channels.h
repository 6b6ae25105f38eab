#pragma once

#include <optional>

#include "pir/operation.h"

namespace pirogue::tensor {

struct Channels {
  int64_t axis;  ///< Counted from the end, so negative.
  int64_t count;
};

/// The output channels of a convolution, or of a matmul by a matrix, if their number is known.
std::optional<Channels> channels_of(const Operation& op);

/// Whether `value` is a constant with one element, or one for each output channel of `op`, that broadcasts to the
/// result of `op` without changing its shape.
bool is_per_channel_constant(const Value* value, const Operation& op);

/// The operand of a binary op that is not `one`.
Value* other_operand(const Operation& op, const Value* one);

}  // namespace pirogue::tensor
