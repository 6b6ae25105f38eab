#pragma once

#include "tools/cli/preprocessing.h"

namespace pirogue::cli {

/// Of u8[H, W, C]. It is within one level of what OpenCV or Pillow gives, which work in fixed point.
Tensor resized(const Tensor& pixels, Size size, Interpolation interpolation);

}  // namespace pirogue::cli
