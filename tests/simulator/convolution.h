#pragma once

#include "tests/simulator/arrays.h"

namespace pirogue::simulator {

/// Which of a convolution's three tensors is computed from the other two.
enum class Unknown : uint8_t { kX, kW, kY };

/// A cross-correlation of `x` by `w` to `y`, or one of its two gradients.
/// The arrays have cuDNN's axes: batch or filter, channel, then two or three of space.
struct Convolution {
  /// The result, channels-last.
  std::vector<float> compute(bool as_tf32) const;

  Array x, w, y;
  Sizes padding, strides, dilations;
  Unknown unknown;
};

Array channels_last(Array array);

}  // namespace pirogue::simulator
