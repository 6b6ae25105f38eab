#include "support/thread_group.h"

#include <utility>

#include "support/host_openmp.h"
#include "support/limits.h"

namespace pirogue {

ThreadGroup::ThreadGroup(int threads, Tasks tasks) {
  if (threads < 2 || (caller_.is_in_task && tasks == Tasks::Independent)) return;
  uses_host_threads_ = !caller_.is_in_task && caller_.host_threads >= threads;
  if (!uses_host_threads_) {
    tasks == Tasks::Independent ? workers_.borrow_idle(threads - 1) : workers_.borrow_exactly(threads - 1);
  }
  size_ = uses_host_threads_ ? threads : 1 + workers_.size();
}

void ThreadGroup::run(int64_t count, IndexTask task, const void* body) {
  polls_ = true;
  start(count, task, body);
  run_task(0, 0);
  finish();
}

void ThreadGroup::start(int64_t count, IndexTask task, const void* body) {
  task_ = task;
  body_ = body;
  range_count_ = static_cast<int>(std::min<int64_t>({count, size_, kMaxRanges}));
  for (int i = 0; i < range_count_; ++i) ranges_[i] = {count * i / range_count_, count * (i + 1) / range_count_};
  ++ranges_[0].next;
  thread_state.is_in_task = true;
  if (!uses_host_threads_) return workers_.fork(help, this);
  start_host_region([](void* group) { help(group, host_thread_number()); }, this);
}

void ThreadGroup::finish() {
  run_remaining_tasks(0);
  uses_host_threads_ ? end_host_region() : workers_.join();
  thread_state.is_in_task = caller_.is_in_task;
  if (error_) std::rethrow_exception(error_);
}

void ThreadGroup::help(void* group, int rank) {
  ThreadGroup& self = *static_cast<ThreadGroup*>(group);
  if (rank >= self.size_) return;
  ThreadState& state = thread_state;
  const ThreadState own = std::exchange(state, self.caller_);
  state.is_in_task = true;
  self.run_remaining_tasks(rank);
  state = own;
}

void ThreadGroup::run_task(int rank, int64_t index) {
  try {
    if (polls_ && caller_.limits && caller_.limits->is_interrupted()) caller_.limits->stop();
    task_(body_, rank, index);
  } catch (...) {
    if (!has_failed_.exchange(true)) error_ = std::current_exception();
  }
}

void ThreadGroup::run_remaining_tasks(int rank) {
  for (int i = 0; i < range_count_; ++i) {
    Range& range = ranges_[(rank + i) % range_count_];
    const std::atomic_ref next(range.next);
    // Load first: unlike a failed fetch_add, that leaves the cache line with its owner.
    while (next.load(std::memory_order_relaxed) < range.end && !has_failed_.load(std::memory_order_relaxed)) {
      if (const int64_t index = next.fetch_add(1, std::memory_order_relaxed); index < range.end) run_task(rank, index);
    }
  }
}

}  // namespace pirogue
