#pragma once

#include "support/thread_group.h"

/// Stands in for libgomp under Pirogue's copy of oneDNN, whose parallel regions then run on the thread pool.
namespace pirogue::onednn {

/// While this lives, oneDNN sees `threads` OpenMP threads on this thread, however many cores are idle, since a
/// primitive divides its work when it is created. Each is a task of a `ThreadGroup`. Outside, a region has one thread.
struct OpenMpScope {
  /// Fails if a thread cannot be started.
  OpenMpScope(int threads, ThreadGroup::Tasks tasks);
  OpenMpScope(const OpenMpScope&) = delete;
  OpenMpScope& operator=(const OpenMpScope&) = delete;
  ~OpenMpScope();

  int threads;
  ThreadGroup::Tasks tasks;
  /// Set if tasks that were said to be independent came to a barrier, which makes their results wrong.
  std::atomic<bool> skipped_barrier = false;
  ThreadGroup group;
};

}  // namespace pirogue::onednn
