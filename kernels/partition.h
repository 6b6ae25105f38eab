#pragma once

#include <algorithm>
#include <cstdint>

#include "support/threads.h"

/// How CPU kernels divide their work among threads. *Work* is counted in scalar operations.
namespace pirogue {

/// The least work that repays waking another thread.
inline constexpr int64_t kWorkPerThread = 1 << 17;

inline int64_t threads_for(int64_t work) { return workers_for(work, kWorkPerThread); }
/// The grain of a `parallel_for` in which each index takes so much work.
inline int64_t grain_for(int64_t work_per_index) { return kWorkPerThread / std::max<int64_t>(work_per_index, 1) + 1; }

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return divide_up(a, multiple) * multiple; }

struct Range {
  int64_t begin, end;

  int64_t size() const { return end - begin; }
};

/// Cuts `range` at the multiples of `length`, and calls `body(begin / length, piece)` for each piece.
template <class Body>
void for_each_piece(Range range, int64_t length, const Body& body) {
  for (int64_t i = range.begin / length; i * length < range.end; ++i) {
    body(i, Range{std::max(range.begin, i * length), std::min(range.end, (i + 1) * length)});
  }
}

/// An iteration space of batch × rows × panels. For a GEMM the rows are M, and a panel is NR columns of N.
struct Workload {
  int64_t batch = 1;
  int64_t rows = 1;
  /// Blocks of rows begin at multiples of this.
  int64_t tile_rows = 1;
  /// What fits the cache. A block has at least one tile.
  int64_t max_block_rows = 1;
  int64_t panels = 1;
  int64_t work = 0;
  /// Every thread reads all of the operand that is not split, so the larger one should be.
  bool prefers_splitting_panels = false;
  /// Each task packs its operands again, so there are no more tasks than keep the threads equally busy.
  bool packs_in_each_task = false;
};

/// A workload as tasks, each of which is a block of rows by a group of panels.
class Partition {
 public:
  struct Task {
    int64_t item;
    Range rows, panels;
  };

  explicit Partition(const Workload& workload);

  int64_t workers() const { return workers_; }
  /// Of the largest block, in whole tiles.
  int64_t block_rows() const { return divide_up(tiles_, blocks_) * workload_.tile_rows; }

  /// Calls `body(worker, task)` for each task, as `share_tasks` does.
  template <class Body>
  void for_each(const Body& body) const {
    share_tasks(workload_.batch * panel_parts_ * blocks_ * groups_per_part_, workers_,
                [&](int64_t worker, int64_t index) { body(worker, task(index)); });
  }

 private:
  Task task(int64_t index) const;

  Workload workload_;
  int64_t tiles_, blocks_, workers_;
  /// The panels are split into a part for each thread, or not at all; and each part into groups, for work stealing.
  int64_t panel_parts_, groups_per_part_;
};

}  // namespace pirogue
