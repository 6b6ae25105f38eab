#pragma once

#include <cstdint>

/// The one thread pool, which is OpenMP's, so that oneDNN and Pirogue's own kernels never compete.
namespace pirogue {

/// What the CPU affinity and the control group's quota allow.
int available_threads();

/// Sets how many threads the kernels called from this thread use, until it goes out of scope.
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

/// Calls `body(begin, end)` on pieces of [0, count), one to a thread, none much smaller than `grain`.
/// `body` must not throw.
template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  if (count < 2 * grain) return body(0, count);
  run_in_parallel(
      count, grain, [](const void* f, int64_t begin, int64_t end) { (*static_cast<const Body*>(f))(begin, end); },
      &body);
}

}  // namespace pirogue
