#pragma once

#include "translator/onnx/read/call.h"

namespace pirogue::onnx::reading {

/// Rotates the first `width` elements of each head of `x`, which has four axes. `cos` and `sin` are [batch, position,
/// width / 2], and are shared along `head_axis`.
Term rotated(const Term& x, const Term& width, const Term& cos, const Term& sin, int64_t head_axis,
             bool is_interleaved);

}  // namespace pirogue::onnx::reading
