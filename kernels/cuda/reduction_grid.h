#pragma once

#include "kernels/cuda/queue.h"

namespace pirogue::cuda {

struct TeamGrid {
  Grid grid;
  Teams teams;
};

/// Gives each of `rows` a team of threads, to share its `length` trips. With `may_split`, a few long rows get several
/// blocks each. It follows from the sizes alone, so that every GPU adds in the same order.
TeamGrid team_grid(Queue& queue, int64_t rows, int64_t length, bool is_dense_along_rows, bool may_split);

}  // namespace pirogue::cuda
