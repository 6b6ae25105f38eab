#include "support/process.h"

#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <memory>
#include <string>

#include "support/tensor.h"

namespace pirogue {
namespace {

static_assert(CpuSet().size() == CPU_SETSIZE);

CpuSet affinity_of(pid_t thread) {
  cpu_set_t mask = {};
  // It fails on a machine with more CPUs than a set holds.
  if (sched_getaffinity(thread, sizeof mask, &mask) != 0) return CpuSet().set();
  CpuSet cpus;
  for (size_t i = 0; i < cpus.size(); ++i) cpus[i] = CPU_ISSET(i, &mask);
  return cpus;
}

}  // namespace

CpuSet thread_affinity() { return affinity_of(0); }
CpuSet main_thread_affinity() { return affinity_of(getpid()); }

void set_thread_affinity(const CpuSet& cpus) {
  cpu_set_t mask = {};
  for (size_t i = 0; i < cpus.size(); ++i) {
    if (cpus[i]) CPU_SET(i, &mask);
  }
  sched_setaffinity(0, sizeof mask, &mask);
}

bool is_main_thread() { return gettid() == getpid(); }

// From /proc, because getrusage counts the peak of the process that started this one.
size_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") continue;
  size_t kilobytes = 0;
  status >> kilobytes;
  return kilobytes << 10;
}

void trim_heap() { malloc_trim(0); }

std::shared_ptr<std::byte> allocate_growing_bytes(size_t bytes) {
  const std::shared_ptr<std::byte> block = allocate_bytes(bytes);
  return {block.get(), [block, bytes](void* first) {
            const size_t page = sysconf(_SC_PAGESIZE);
            size_t size = bytes;
            if (std::align(page, page, first, size)) madvise(first, size / page * page, MADV_DONTNEED);
          }};
}

// Unless it is set, glibc raises the threshold to the size of each mapped block that is freed.
void map_large_allocations() { mallopt(M_MMAP_THRESHOLD, 1 << 20); }

void at_successful_exit(void (*action)()) {
  struct Request {
    void (*action)();
    pid_t process;
  };
  const auto run = [](int status, void* argument) {
    const std::unique_ptr<Request> request(static_cast<Request*>(argument));
    if (status == 0 && getpid() == request->process) request->action();
  };
  on_exit(run, new Request{action, getpid()});
}

}  // namespace pirogue
