#include "support/threads.h"

#include <cmath>
#include <cstdlib>

#include "support/control_group.h"
#include "support/host_openmp.h"
#include "support/limits.h"
#include "support/thread_group.h"

namespace pirogue {
namespace {

bool is_nested() { return thread_state.is_in_task || is_in_host_parallel_region(); }

}  // namespace

constinit thread_local ThreadState thread_state;

int available_threads() {
  find_host_openmp();
  const double cores = std::max<size_t>((thread_affinity() | host_openmp_cpus()).count(), 1);
  return static_cast<int>(std::ceil(std::min(cores, cpu_quota().value_or(cores))));
}

int default_threads(int otherwise) {
  const char* text = std::getenv("OMP_NUM_THREADS");
  // Of a list, the first number is for the outermost level.
  const int64_t asked = text ? std::strtoll(text, nullptr, 10) : 0;
  return asked > 0 ? static_cast<int>(std::min<int64_t>(asked, kMaxThreads)) : otherwise;
}

ThreadLimit::ThreadLimit(int threads) : previous_(thread_state.thread_limit) {
  thread_state.thread_limit = is_nested() ? 1 : std::clamp(threads, 1, kMaxThreads);
  if (previous_ == 0) add_caller(thread_state.thread_limit);
}

ThreadLimit::~ThreadLimit() {
  if (previous_ == 0) remove_caller();
  thread_state.thread_limit = previous_;
}

int ThreadLimit::current() {
  if (const int limit = thread_state.thread_limit) return limit;
  return is_in_host_parallel_region() ? 1 : default_threads(pool_cores());
}

void run_in_parallel(int64_t count, int64_t grain, RangeTask task, const void* body) {
  // A grain takes some microseconds, unless a single item takes longer.
  constexpr int64_t kGrainsBetweenPolls = 32;
  const int64_t workers = workers_for(count, grain);
  const int64_t chunks = workers * (count / workers / grain / kGrainsBetweenPolls + 1);
  const auto begin_of = [=](int64_t chunk) { return count / chunks * chunk + std::min(chunk, count % chunks); };
  share_tasks(chunks, workers, [=](int64_t /*worker*/, int64_t i) { task(body, begin_of(i), begin_of(i + 1)); });
}

void run_tasks(int64_t count, int64_t workers, IndexTask task, const void* body) {
  if (const int threads = static_cast<int>(std::min<int64_t>({count, workers, ThreadLimit::current()})); threads > 1) {
    return ThreadGroup(threads, ThreadGroup::Tasks::Independent).run(count, task, body);
  }
  const Limits& limits = LimitScope::current();
  for (int64_t index = 0; index < count; ++index) {
    if (limits.is_interrupted()) limits.stop();
    task(body, 0, index);
  }
}

}  // namespace pirogue
