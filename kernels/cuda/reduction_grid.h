#pragma once

#include "kernels/cuda/queue.h"

namespace pirogue::cuda {

struct ReductionGrid {
  Grid grid;
  ThreadGroups thread_groups;
};

/// Gives each row a thread group that shares its `length` iterations. With `may_split`, a few long rows get several
/// blocks each. The grid depends only on the sizes, so every GPU sums in the same order.
ReductionGrid reduction_grid(Queue& queue, int64_t rows, int64_t length, bool is_dense_along_rows, bool may_split);

}  // namespace pirogue::cuda
