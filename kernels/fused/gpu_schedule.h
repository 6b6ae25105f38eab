#pragma once

#include "kernels/fused/nests.h"

/// Fusions on a GPU, whatever turns their loops into code.
namespace pirogue::fused {

/// The sizes that a scheduled kernel takes after its own, which differ from thread to thread.
enum ThreadSize : uint8_t {
  /// The thread's row. A thread past the last row repeats it, or does nothing.
  kRow,
  /// Its index among all the threads that share the row, and their number.
  kLane,
  kLanes,
  /// Zero for the one that stores the row's totals.
  kRank,
};

struct GpuSchedule {
  /// Without a reduction, a row is one element or one vector of them.
  Count rows;
  /// The trips of a pass along a row, which its threads share. Null without a reduction.
  Count row_length;
  /// Whether neighbouring threads should share a row, and not have neighbouring rows.
  bool is_dense_along_rows = false;
  /// Whether no pass follows a reduction, so that the threads of a row need not all wait for its total.
  bool has_one_pass = false;
};

/// Reduces `kernel`, which has no local buffers, to the work of one thread. Dense accesses become vectors of up to
/// `vector_bytes`, which may be 0, and each reduction ends in an `expr.all_reduce`.
GpuSchedule schedule_for_gpu(expr::LoopKernel& kernel, int64_t vector_bytes);

}  // namespace pirogue::fused
