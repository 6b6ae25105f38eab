#pragma once

#include "pir/program.h"

namespace pirogue::tensor {

/// Computes only the one row that is read of a value, as a classifier reads its first token and a decoder its last.
///
///   layer_norm(x + f(x) @ w)[:, 0]    =>    r = x[:, :1];  layer_norm(r + f(r) @ w)[:, 0]
void hoist_selections(Program& program);

}  // namespace pirogue::tensor
