#include "kernels/cuda/reduction_grid.h"

#include <algorithm>

#include "kernels/fused/thread_groups.h"

namespace pirogue::cuda {
namespace {

using fused::kBusyBlocks;

/// The work per thread below which another block does not repay the cross-block reduction.
constexpr int64_t kMinTrips = 8;

}  // namespace

ReductionGrid reduction_grid(Queue& queue, int64_t rows, int64_t length, bool is_dense_along_rows, bool may_split) {
  const int64_t lanes = fused::thread_group_size(rows, length, is_dense_along_rows, kBlockThreads);
  ReductionGrid result = {grid_for(rows * lanes), {lanes, is_dense_along_rows ? 1 : kBlockThreads / lanes}};

  const int64_t parts = std::min(kBusyBlocks / result.grid.x, length / (lanes * kMinTrips));
  if (!may_split || parts < 2) return result;
  constexpr size_t kPartials = kBusyBlocks * kBlockThreads;
  auto* memory =
      static_cast<uint64_t*>(queue.reduction_workspace(kPartials * sizeof(uint64_t) + kBusyBlocks * sizeof(uint32_t)));
  result.grid.y = parts;
  result.thread_groups.partials = memory;
  result.thread_groups.arrivals = reinterpret_cast<uint32_t*>(memory + kPartials);
  return result;
}

}  // namespace pirogue::cuda
