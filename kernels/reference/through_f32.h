#pragma once

#include "kernels/kernel.h"

namespace pirogue::reference {

/// Runs an f32 kernel on f32 copies of the half tensors of a call.
Kernel through_f32(Kernel kernel);

}  // namespace pirogue::reference
