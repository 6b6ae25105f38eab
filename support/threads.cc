#include "support/threads.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstdlib>

#include "support/control_group.h"
#include "support/limits.h"
#include "support/tensor.h"

namespace pirogue {
namespace {

// A child has none of its parent's threads, and would wait for them for ever. Both start new ones when they next need
// to.
[[gnu::constructor]] void end_threads_before_fork() {
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
}

/// Lets the threads of one parallel loop give up when the run is interrupted. No exception may leave an OpenMP region,
/// so a loop inside another always finishes.
class Cancellation {
 public:
  bool is_due() {
    if (!limits_ || !limits_->is_interrupted()) return false;
    has_skipped_work_.store(true, std::memory_order_relaxed);
    return true;
  }
  void throw_if_taken() const {
    if (limits_ && has_skipped_work_) limits_->stop();
  }

 private:
  const Limits* limits_ = omp_get_level() == 0 ? &LimitScope::current() : nullptr;
  std::atomic<bool> has_skipped_work_ = false;
};

}  // namespace

int available_threads() {
  const double cores = omp_get_num_procs();
  return static_cast<int>(std::ceil(std::min(cores, cpu_quota().value_or(cores))));
}

// OpenMP's own count is no guide: it is the number of cores if the variable is unset, and any library may change it.
int default_threads(int otherwise) {
  const char* text = std::getenv("OMP_NUM_THREADS");
  // Of a list, the first number is for the outermost level.
  const int64_t asked = text ? std::strtoll(text, nullptr, 10) : 0;
  return asked > 0 ? static_cast<int>(std::min<int64_t>(asked, kMaxThreads)) : otherwise;
}

ThreadLimit::ThreadLimit(int threads) : previous_(current()), was_dynamic_(omp_get_dynamic()) {
  omp_set_dynamic(0);
  omp_set_num_threads(omp_in_parallel() ? 1 : std::min(threads, omp_get_thread_limit()));
}

ThreadLimit::~ThreadLimit() {
  omp_set_num_threads(previous_);
  omp_set_dynamic(was_dynamic_);
}

int ThreadLimit::current() { return omp_get_max_threads(); }

void run_in_parallel(int64_t count, int64_t grain, RangeTask task, const void* body) {
  // A grain takes some microseconds, unless a single item takes longer.
  constexpr int64_t kGrainsBetweenPolls = 32;
  Cancellation cancellation;
  // The team always has its full size: libgomp ends and restarts threads when the size changes.
#pragma omp parallel
  {
    const int64_t shares = std::min<int64_t>(omp_get_num_threads(), count / grain), share = omp_get_thread_num();
    const int64_t first = count * share / shares, length = share < shares ? count * (share + 1) / shares - first : 0;
    const int64_t pieces = length > 0 ? length / grain / kGrainsBetweenPolls + 1 : 0;
    for (int64_t i = 0; i < pieces && (i == 0 || !cancellation.is_due()); ++i) {
      task(body, first + length / pieces * i, i + 1 < pieces ? first + length / pieces * (i + 1) : first + length);
    }
  }
  cancellation.throw_if_taken();
}

void run_tasks(int64_t count, int64_t workers, IndexTask task, const void* body) {
  Cancellation cancellation;
  if (std::min(count, workers) < 2) {
    for (int64_t index = 0; index < count && !cancellation.is_due(); ++index) task(body, 0, index);
    return cancellation.throw_if_taken();
  }
  struct alignas(kCacheLine) Part {
    int64_t next, end;
  };
  constexpr int64_t kMaxParts = 64;
  std::array<Part, kMaxParts> parts;
  const int64_t used = std::min({count, workers, kMaxParts});
  for (int64_t i = 0; i < used; ++i) parts[i] = {count * i / used, count * (i + 1) / used};
#pragma omp parallel
  for (int64_t worker = omp_get_thread_num(), turn = 0; worker < workers && turn < used; ++turn) {
    Part& part = parts[(worker + turn) % used];
    const std::atomic_ref next(part.next);
    // A look does not take the cache line from its owner.
    while (next.load(std::memory_order_relaxed) < part.end && !cancellation.is_due()) {
      if (const int64_t index = next.fetch_add(1, std::memory_order_relaxed); index < part.end) {
        task(body, worker, index);
      }
    }
  }
  cancellation.throw_if_taken();
}

}  // namespace pirogue
