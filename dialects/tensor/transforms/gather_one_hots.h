#pragma once

#include "pir/program.h"

namespace pirogue::tensor {

/// Turns a matmul of one-hot rows by a constant into a gather. The constant must be finite, since 0 * infinity is NaN.
///
///   one_hot(i) @ w                 =>    gather(w, i)
///   cast(i == [0, 1, ...]) @ w     =>    select(i is in range, gather(w, clamp(i)), 0)
///   concat(x, one_hot(i)) @ w      =>    x @ w[:n] + gather(w[n:], i)
void gather_one_hots(Program& program);

}  // namespace pirogue::tensor
