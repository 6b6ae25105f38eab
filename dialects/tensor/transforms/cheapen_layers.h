#pragma once

#include "pir/program.h"

namespace pirogue::tensor {

/// Reassociates convolutions and matmuls with constant weights, where that saves arithmetic or memory traffic.
///
///   conv1x1(concat(a, b))     =>    conv1x1(a) + conv1x1(b)
///   conv1x1(resize(a))        =>    resize(conv1x1(a))
///   mean(conv1x1(a))          =>    conv1x1(mean(a))
///   (x @ w1 + b1) @ w2        =>    x @ (w1 @ w2) + b1 @ w2
///   f(x) @ one column         =>    sum(f(x) * column), which fuses with f
///   one row @ transpose(y)    =>    sum(row * y), which needs no packing
void cheapen_layers(Program& program);

}  // namespace pirogue::tensor
