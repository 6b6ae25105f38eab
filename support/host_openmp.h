#pragma once

#include "support/process.h"

/// The OpenMP runtime of the program that Pirogue is part of, if it has one. Pirogue itself links none.
namespace pirogue {

/// Looks for the runtime, which may have been loaded since the last look. The rest of this file knows only what that
/// has found.
void find_host_openmp();

bool is_in_host_parallel_region();

/// The CPUs of all OpenMP places. Under `OMP_PROC_BIND`, the main thread's own affinity is only the first place.
CpuSet host_openmp_cpus();

/// While this lives, this thread's parallel loops run on its OpenMP team instead of the pool, if the team is large
/// enough. It is for calls that alternate with PyTorch's ops, whose idle threads spin on the cores for milliseconds.
class HostThreadsScope {
 public:
  HostThreadsScope();
  HostThreadsScope(const HostThreadsScope&) = delete;
  HostThreadsScope& operator=(const HostThreadsScope&) = delete;
  ~HostThreadsScope();

 private:
  int previous_;
};

/// For `ThreadGroup`. The other threads of the team call `body(data)`, and `end_host_region` waits for them.
void start_host_region(void (*body)(void* data), void* data);
void end_host_region();
int host_thread_number();

}  // namespace pirogue
