#pragma once

#include <optional>

#include "pir/operation.h"

/// What passes and back ends ask when they join a layer with the element-wise ops after it.
namespace pirogue::tensor {

struct Channels {
  int64_t axis;  ///< Counted from the end, so negative.
  int64_t count;
};

/// The output channels of a convolution, or of a matmul by a matrix, if their number is known.
std::optional<Channels> channels_of(const Operation& layer);

/// Whether `value` is a constant that has one number, or one for each channel, and leaves the shape of the
/// layer's result as it is.
bool is_per_channel_constant(const Value* value, const Operation& layer);

/// The operand of a binary op that is not `one`.
Value* other_operand(const Operation& op, const Value* one);

}  // namespace pirogue::tensor
