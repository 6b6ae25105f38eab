#pragma once

#include "pir/context.h"

namespace pirogue::mpi {

/// Each gradient of a bucket has a size operand in its `ranks.wait`.
inline constexpr size_t kMaxInBucket = 256;

/// The dialect `ranks`. All its ops have an effect, so every rank issues its collectives in the same order.
Dialect dialect();

}  // namespace pirogue::mpi
