#pragma once

#include <array>
#include <atomic>
#include <exception>

#include "support/tensor.h"
#include "support/thread_pool.h"
#include "support/thread_state.h"
#include "support/threads.h"

namespace pirogue {

/// The calling thread and some workers, which run one parallel loop after another. Kernels use `share_tasks`; this is
/// what that and the bridge to oneDNN are built on.
class ThreadGroup {
 public:
  enum class Tasks : uint8_t {
    /// The group takes only idle workers, and none from inside another loop.
    Independent,
    /// They may wait for each other, as at a barrier, so the group has a thread for each.
    Synchronized
  };

  /// Fails if a thread cannot be started.
  ThreadGroup(int threads, Tasks tasks);

  /// As `share_tasks`.
  void run(int64_t count, IndexTask task, const void* body);

  /// The same in two halves, between which the caller does task 0 itself. Limits are not polled.
  void start(int64_t count, IndexTask task, const void* body);
  void finish();

 private:
  /// The tasks that one thread begins with.
  struct alignas(kCacheLine) Range {
    int64_t next, end;
  };
  static constexpr int kMaxRanges = 64;

  static void help(void* group, int rank);
  void run_task(int rank, int64_t index);
  void run_remaining_tasks(int rank);

  ThreadState caller_ = thread_state;
  IndexTask task_ = nullptr;
  const void* body_ = nullptr;
  int size_ = 1, range_count_ = 0;
  bool polls_ = false, uses_host_threads_ = false;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr error_;
  BorrowedWorkers workers_;
  std::array<Range, kMaxRanges> ranges_;
};

}  // namespace pirogue
