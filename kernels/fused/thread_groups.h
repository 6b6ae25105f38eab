#pragma once

#include <cstdint>

namespace pirogue::fused {

/// About as many blocks as a large GPU runs at once.
inline constexpr int64_t kBusyBlocks = 1024;

/// The size of the thread group that reduces each of `rows`, of `length` trips: a power of two. It follows from the
/// sizes alone, so that every GPU adds in the same order.
int64_t thread_group_size(int64_t rows, int64_t length, bool is_dense_along_rows, int64_t block_threads);

}  // namespace pirogue::fused
