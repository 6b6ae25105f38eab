#pragma once

#include "pir/program.h"

namespace pirogue::mpi {

/// Groups the `ranks.mean` ops into buckets of one dtype, and overlaps each all-reduce with the backward pass.
///
///     %a = ranks.mean %da          %t = ranks.start %da, %db
///     %b = ranks.mean %db    =>    (all work that needs no mean)
///     (other work)                 %a, %b = ranks.wait %t, %da_shape, %db_shape
void bucket_gradients(Program& program);

}  // namespace pirogue::mpi
