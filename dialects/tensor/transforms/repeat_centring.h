#pragma once

#include "pir/program.h"

namespace pirogue::tensor {

/// Gives a batch norm's variance a subtraction of its own. A sum down the columns cannot fuse with what reads it, so a
/// shared difference would be stored, which takes longer than to subtract again.
///
///   d = x - m; v = sum(d * d, 0); y = d * f(v)    =>    e = x - m; v = sum(e * e, 0); y = (x - m) * f(v)
void repeat_centring(Program& program);

}  // namespace pirogue::tensor
