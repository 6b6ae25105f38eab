#pragma once

#include <algorithm>
#include <cstdint>

/// Parallel loops, on the one thread pool that all callers and oneDNN share.
///
/// The caller works too, and workers help only while there are idle cores, so a task must not wait for another. A task
/// runs under its caller's `Limits`, memory budget and `ThreadLimit`. A loop inside a task runs on that task's thread,
/// divided as it would be outside. The first exception skips the tasks that have not begun, and reaches the caller.
namespace pirogue {

inline constexpr int kMaxThreads = 1024;

/// What the CPU affinity and the control group's quota allow.
int available_threads();
/// What `OMP_NUM_THREADS` asks for, or else `otherwise`.
int default_threads(int otherwise = available_threads());

/// Sets how many threads the kernels called from this thread divide their work for, until it goes out of scope. One
/// that is made inside a task, or inside an OpenMP parallel region, sets one thread.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit();

  static int current();

 private:
  int previous_;
};

using RangeTask = void (*)(const void* body, int64_t begin, int64_t end);
void run_in_parallel(int64_t count, int64_t grain, RangeTask task, const void* body);

/// Calls `body(begin, end)` on chunks of [0, count), none smaller than `grain`. The chunks depend only on the arguments
/// and the `ThreadLimit`. This throws if the run is interrupted between two chunks.
template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  if (count < 2 * grain) return body(0, count);
  run_in_parallel(
      count, grain, [](const void* f, int64_t begin, int64_t end) { (*static_cast<const Body*>(f))(begin, end); },
      &body);
}

using IndexTask = void (*)(const void* body, int64_t worker, int64_t index);
void run_tasks(int64_t count, int64_t workers, IndexTask task, const void* body);

/// Calls `body(worker, index)` for each index of [0, count), on at most `workers` threads, which `worker` numbers. Each
/// begins with an even range, which keeps data in its cache from one kernel to the next, and then steals from the
/// others. This throws if the run is interrupted between two tasks.
template <class Body>
void share_tasks(int64_t count, int64_t workers, const Body& body) {
  run_tasks(
      count, workers,
      [](const void* f, int64_t worker, int64_t index) { (*static_cast<const Body*>(f))(worker, index); }, &body);
}

/// How many threads to use for `work`, if each should get at least `grain` of it.
inline int64_t workers_for(int64_t work, int64_t grain) {
  return std::clamp<int64_t>(work / grain, 1, ThreadLimit::current());
}

}  // namespace pirogue
