#pragma once

#include "pir/program.h"

namespace pirogue::reference {

/// Interprets a kernel of the `expr` dialect, op by op. It is the oracle for every generator and every transform, and
/// fails on a load or a store outside its buffer.
void evaluate_loops(const Program& kernel, const std::vector<Tensor>& buffers, const Ints& sizes);

}  // namespace pirogue::reference
