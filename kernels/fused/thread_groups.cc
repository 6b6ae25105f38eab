#include "kernels/fused/thread_groups.h"

#include <algorithm>
#include <bit>

namespace pirogue::fused {
namespace {

constexpr int64_t kWarpThreads = 32;

int64_t power_of_two_from(int64_t count, int64_t most) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::min(count, most)));
}

}  // namespace

int64_t thread_group_size(int64_t rows, int64_t length, bool is_dense_along_rows, int64_t block_threads) {
  // A warp's accesses must coalesce: those of one row, or of as many rows.
  const int64_t most = is_dense_along_rows ? block_threads : block_threads / power_of_two_from(rows, kWarpThreads);
  const int64_t least = is_dense_along_rows ? kWarpThreads : 1;
  int64_t lanes = power_of_two_from(length, most);
  while (lanes > least && rows * lanes > 2 * kBusyBlocks * block_threads) lanes /= 2;
  return lanes;
}

}  // namespace pirogue::fused
