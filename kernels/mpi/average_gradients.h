#pragma once

#include "pir/program.h"

namespace pirogue::mpi {

/// Makes a training program data-parallel: parameter gradients are averaged over the ranks, and each rank gets its own
/// random stream. All ranks keep the same state.
///
///     %g = autodiff.of_parameter %dw    =>    %g = ranks.mean %dw
void average_gradients(Program& program);

/// Fails unless the program has state, and averages some gradient.
void require_training(const Program& program);

}  // namespace pirogue::mpi
