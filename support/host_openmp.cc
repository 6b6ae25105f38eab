#include "support/host_openmp.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <vector>

#include "support/fork.h"
#include "support/thread_state.h"

namespace pirogue {
namespace {

/// GCC's runtime, LLVM's and Intel's all have these.
struct Runtime {
  void* library;

  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(library, name));
  }

  int (*in_parallel)() = find<int()>("omp_in_parallel");
  int (*max_threads)() = find<int()>("omp_get_max_threads");
  int (*thread_limit)() = find<int()>("omp_get_thread_limit");
  int (*is_dynamic)() = find<int()>("omp_get_dynamic");
  int (*thread_number)() = find<int()>("omp_get_thread_num");
  /// These may be null in an old one.
  int (*place_count)() = find<int()>("omp_get_num_places");
  int (*place_size)(int) = find<int(int)>("omp_get_place_num_procs");
  void (*place_cpus)(int, int*) = find<void(int, int*)>("omp_get_place_proc_ids");
  int (*pause)(int) = find<int(int)>("omp_pause_resource_all");
  void (*start)(void (*)(void*), void*, unsigned) = find<void(void (*)(void*), void*, unsigned)>("GOMP_parallel_start");
  void (*end)() = find<void()>("GOMP_parallel_end");
};

std::atomic<const Runtime*> runtime = nullptr;
std::atomic<bool> has_used_team = false;
bool is_forked_child = false;

// In a child, libgomp waits for ever for its parent's threads. So Pirogue ends a team that it may have started, and a
// child does not use one that the host has left behind.
[[gnu::constructor]] void watch_forks() {
  const auto end_team = [] {
    constexpr int kSoftPause = 1;
    if (has_used_team) runtime.load()->pause(kSoftPause);
  };
  pthread_atfork(end_team, nullptr, [] { is_forked_child = true; });
}

}  // namespace

void find_host_openmp() {
  if (runtime) return;
  const ForkGuard guard;
  // The runtime is never unloaded, since the handle is not closed.
  Dl_info global{};
  const void* symbol = dlsym(RTLD_DEFAULT, "omp_in_parallel");
  void* library = dlopen(symbol && dladdr(symbol, &global) ? global.dli_fname : "libgomp.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (!library) return;
  static const Runtime found{library};
  if (found.in_parallel) runtime = &found;
}

bool is_in_host_parallel_region() {
  const Runtime* host = runtime;
  return host && host->in_parallel();
}

CpuSet host_openmp_cpus() {
  CpuSet cpus;
  const Runtime* host = runtime;
  for (int place = 0; host && host->place_count && place < host->place_count(); ++place) {
    std::vector<int> numbers(host->place_size(place));
    host->place_cpus(place, numbers.data());
    for (const size_t number : numbers) {
      if (number < cpus.size()) cpus.set(number);
    }
  }
  return cpus;
}

HostThreadsScope::HostThreadsScope() : previous_(thread_state.host_threads) {
  const Runtime* host = runtime;
  if (!host || !host->start || !host->pause || is_forked_child || host->is_dynamic()) return;
  thread_state.host_threads = std::min(host->max_threads(), host->thread_limit());
}

HostThreadsScope::~HostThreadsScope() { thread_state.host_threads = previous_; }

// Always the whole team: libgomp ends and restarts threads when the size changes.
void start_host_region(void (*body)(void*), void* data) {
  if (!has_used_team) has_used_team = true;
  runtime.load()->start(body, data, 0);
}

void end_host_region() { runtime.load()->end(); }
int host_thread_number() { return runtime.load()->thread_number(); }

}  // namespace pirogue
