#pragma once

#include <algorithm>
#include <cstdint>

/// The one thread pool, which is OpenMP's, so that oneDNN and Pirogue's own kernels never compete.
namespace pirogue {

inline constexpr int kMaxThreads = 1024;

/// What the CPU affinity and the control group's quota allow.
int available_threads();
/// What `OMP_NUM_THREADS` asks for, or else `otherwise`.
int default_threads(int otherwise = available_threads());

/// Sets how many threads the kernels called from this thread use, until it goes out of scope. That is no more
/// than OpenMP will give, since oneDNN divides its work beforehand; so inside a parallel region it is one.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit();

  static int current();

 private:
  int previous_, was_dynamic_;
};

using RangeTask = void (*)(const void* body, int64_t begin, int64_t end);
void run_in_parallel(int64_t count, int64_t grain, RangeTask task, const void* body);

/// Calls `body(begin, end)` on pieces of [0, count), none much smaller than `grain`; each thread has an even share.
/// `body` must not throw. This throws if the run is interrupted between two pieces.
template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  if (count < 2 * grain) return body(0, count);
  run_in_parallel(
      count, grain, [](const void* f, int64_t begin, int64_t end) { (*static_cast<const Body*>(f))(begin, end); },
      &body);
}

using IndexTask = void (*)(const void* body, int64_t worker, int64_t index);
void run_tasks(int64_t count, int64_t workers, IndexTask task, const void* body);

/// Calls `body(worker, index)` for each index of [0, count), on at most `workers` threads. Each begins with an even
/// part, which keeps data in its cache from one layer to the next, and then helps any that is behind, as one often is
/// on a shared machine. `body` must not throw. This throws if the run is interrupted between two tasks.
template <class Body>
void share_tasks(int64_t count, int64_t workers, const Body& body) {
  run_tasks(
      count, workers,
      [](const void* f, int64_t worker, int64_t index) { (*static_cast<const Body*>(f))(worker, index); }, &body);
}

/// How many threads so much work is worth, if one is worth waking for `grain`.
inline int64_t workers_for(int64_t work, int64_t grain) {
  return std::clamp<int64_t>(work / grain, 1, ThreadLimit::current());
}

}  // namespace pirogue
