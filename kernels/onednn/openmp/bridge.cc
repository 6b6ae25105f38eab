#include <memory>
#include <utility>

#include "kernels/onednn/openmp_scope.h"

namespace pirogue::onednn {
namespace {

struct Region;

/// What OpenMP's queries answer on this thread.
struct Position {
  OpenMpScope* scope = nullptr;
  Region* region = nullptr;
  int number = 0, size = 1;
  bool is_in_parallel = false;
};

struct Region {
  void (*body)(void* data);
  void* data;
  Position outer;
  int size;
  /// At all its barriers so far.
  std::atomic<int> arrivals = 0;

  Position position_of(int number) { return {outer.scope, this, number, size, outer.is_in_parallel || size > 1}; }
};

constinit thread_local Position position;

void run_thread(const void* region_pointer, int64_t /*worker*/, int64_t number) {
  auto& region = *static_cast<Region*>(const_cast<void*>(region_pointer));
  const Position own = std::exchange(position, region.position_of(static_cast<int>(number)));
  region.body(region.data);
  position = own;
}

}  // namespace

OpenMpScope::OpenMpScope(int threads, ThreadGroup::Tasks tasks)
    : threads(threads),
      tasks(tasks),
      group(tasks == ThreadGroup::Tasks::Independent ? std::min(threads, ThreadLimit::current()) : threads, tasks) {
  position.scope = this;
}

OpenMpScope::~OpenMpScope() { position.scope = nullptr; }

// libgomp's entry points, under the names that scripts/copy-onednn gives them: GOMP_ is PIRO_, and omp_ is pir_.
extern "C" {

int pir_get_max_threads() { return position.scope ? position.scope->threads : ThreadLimit::current(); }
int pir_get_num_threads() { return position.size; }
int pir_get_thread_num() { return position.number; }
int pir_in_parallel() { return position.is_in_parallel; }
// Only oneDNN's graph interface calls it.
void pir_set_num_threads(int /*threads*/) {}

// The caller is thread 0, and runs the body itself.
void PIRO_parallel_start(void (*body)(void*), void* data, int threads) {
  const int most = position.scope && !position.is_in_parallel ? position.scope->threads : 1;
  auto* region = new Region{body, data, position, threads > 0 ? std::min(threads, most) : most};
  position = region->position_of(0);
  if (region->size > 1) position.scope->group.start(region->size, run_thread, region);
}

void PIRO_parallel_end() {
  const std::unique_ptr<Region> region(position.region);
  if (region->size > 1) position.scope->group.finish();
  position = region->outer;
}

void PIRO_parallel(void (*body)(void*), void* data, int threads, unsigned /*flags*/) {
  PIRO_parallel_start(body, data, threads);
  body(data);
  PIRO_parallel_end();
}

void PIRO_barrier() {
  if (position.size == 1) return;
  if (position.scope->tasks == ThreadGroup::Tasks::Independent) {
    position.scope->skipped_barrier = true;
    return;
  }
  std::atomic<int>& arrivals = position.region->arrivals;
  int seen = ++arrivals;
  const int all = (seen + position.size - 1) / position.size * position.size;
  if (seen == all) arrivals.notify_all();
  for (; seen < all; seen = arrivals) arrivals.wait(seen);
}

// Each thread gets all its iterations at once, whatever the chunk size.
bool PIRO_loop_static_start(long first, long end, long step, long /*chunk*/, long* own_first, long* own_end) {
  const long count = std::max((end - first + step - (step > 0 ? 1 : -1)) / step, 0L);
  *own_first = first + count * position.number / position.size * step;
  *own_end = first + count * (position.number + 1) / position.size * step;
  return *own_first != *own_end;
}

bool PIRO_loop_static_next(long* /*own_first*/, long* /*own_end*/) { return false; }
void PIRO_loop_end_nowait() {}
}

}  // namespace pirogue::onednn
