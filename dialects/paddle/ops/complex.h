#pragma once

#include "dialects/paddle/lowering.h"

namespace pirogue::paddle {

/// Lowers an op that has `kComplexSlots`. Its results may be Paddle ops on the real and the imaginary parts.
Values lower_complex(Lowering& l);

}  // namespace pirogue::paddle
