#include "support/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <strings.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>

#include "support/error.h"
#include "support/host_cpu.h"
#include "support/host_openmp.h"
#include "support/tensor.h"
#include "support/threads.h"

namespace pirogue {
namespace {

/// The worker's side of a handshake with its borrower:
///
///     Idle or Asleep --fork--> Offered --worker--> Running --worker--> Idle --worker--> Asleep
///                              Offered --join----> Idle
///                                                  Running --join----> Awaited --worker--> Idle
enum class State : uint32_t { Idle, Asleep, Offered, Running, Awaited };  // NOLINT(performance-enum-size): a futex

/// Longer than most gaps between the parallel loops of a call, and short enough not to matter on a busy machine.
constexpr std::chrono::microseconds kSpinTime(100);
constexpr timespec kSurplusLifetime = {.tv_nsec = 100'000'000};
constexpr int kMaxWorkers = 16 * kMaxThreads;

bool waits_passively() {
  const char* policy = std::getenv("OMP_WAIT_POLICY");
  return policy && strcasecmp(policy, "passive") == 0;
}

const bool kMaySpin = !waits_passively();

/// False if `is_done` is still false after `kSpinTime`.
template <class Predicate>
bool spin_until(const Predicate& is_done) {
  using Clock = std::chrono::steady_clock;
  constexpr int kSpinsPerClockRead = 64;
  for (Clock::time_point end; kMaySpin;) {
    for (int i = 0; i < kSpinsPerClockRead; ++i) {
      if (is_done()) return true;
      spin_pause();
    }
    const Clock::time_point now = Clock::now();
    if (end == Clock::time_point()) end = now + kSpinTime;
    if (now >= end) break;
  }
  return is_done();
}

/// May return early. False if it timed out.
bool sleep_while(std::atomic<State>& state, State value, const timespec* timeout = nullptr) {
  return syscall(SYS_futex, &state, FUTEX_WAIT_PRIVATE, value, timeout) == 0 || errno != ETIMEDOUT;
}

void wake(std::atomic<State>& state) { syscall(SYS_futex, &state, FUTEX_WAKE_PRIVATE, 1); }

bool change(std::atomic<State>& state, State from, State to) { return state.compare_exchange_strong(from, to); }

}  // namespace

struct Worker {
  /// The cache line that the worker spins on.
  alignas(kCacheLine) std::atomic<State> state = State::Idle;
  int rank = 0;
  void (*job)(void* data, int rank) = nullptr;
  void* data = nullptr;

  /// The borrower's cache line. Whoever sets `is_borrowed` owns the rest.
  alignas(kCacheLine) std::atomic<bool> is_borrowed = false;
  bool has_thread = false;
  Worker* borrowed_before = nullptr;

  bool try_borrow() { return !is_borrowed.load(std::memory_order_relaxed) && !is_borrowed.exchange(true); }
  void give_back() { is_borrowed.store(false, std::memory_order_release); }

  /// A surplus thread, which the cores have no room for, ends when it has been idle for a while.
  void serve(bool is_surplus) {
    while (true) {
      if (!spin_until([&] { return state.load(std::memory_order_relaxed) == State::Offered; })) {
        change(state, State::Idle, State::Asleep);
        if (!sleep_while(state, State::Asleep, is_surplus ? &kSurplusLifetime : nullptr) && try_borrow()) break;
      }
      if (!change(state, State::Offered, State::Running)) continue;
      job(data, rank);
      if (state.exchange(State::Idle) == State::Awaited) wake(state);
    }
    has_thread = false;
    give_back();
  }

  void start(bool is_surplus) {
    // A thread inherits its creator's affinity, but serves every caller.
    const CpuSet cpus = thread_affinity() | main_thread_affinity() | host_openmp_cpus();
    try {
      std::thread([=, this] {
        pthread_setname_np(pthread_self(), "pirogue");
        set_thread_affinity(cpus);
        serve(is_surplus);
      }).detach();
    } catch (const std::system_error& error) {
      fail("cannot start a thread: {}", error.what());
    }
    has_thread = true;
  }
};

namespace {

/// Two counts in one word: all callers, and those that may use several threads.
constexpr uint64_t kCaller = 1, kParallelCaller = uint64_t{1} << 32;

constinit std::array<Worker, kMaxWorkers> workers;
std::atomic<int> cores = 0;
std::atomic<uint64_t> callers = 0;
thread_local uint64_t own_count = 0;
/// Starting from the same worker as last time keeps each rank's data in its core's cache.
thread_local int first_choice = 0;

// A child has none of its parent's threads. The workers that have ever been borrowed are the first ones.
std::atomic<int> workers_ever_used = 0;
[[gnu::constructor]] void watch_forks() {
  pthread_atfork(nullptr, nullptr, [] {
    for (int i = 0; i < workers_ever_used; ++i) std::construct_at(&workers[i]);
    callers = own_count;
    cores = 0;
  });
}

/// A caller that asks for more threads than there are cores gets them.
int capacity() { return std::max(pool_cores(), ThreadLimit::current()); }

}  // namespace

int pool_cores() {
  if (cores == 0) cores = available_threads();
  return cores;
}

void add_caller(int threads) { callers += own_count = kCaller + (threads > 1 ? kParallelCaller : 0); }
void remove_caller() { callers -= std::exchange(own_count, 0); }

BorrowedWorkers::~BorrowedWorkers() {
  while (last_) std::exchange(last_, last_->borrowed_before)->give_back();
}

bool BorrowedWorkers::try_borrow(int index, bool is_surplus) {
  for (int used = workers_ever_used; used <= index;) workers_ever_used.compare_exchange_weak(used, index + 1);
  Worker& worker = workers[index];
  if (!worker.try_borrow()) return false;
  worker.borrowed_before = std::exchange(last_, &worker);
  ++size_;
  if (!worker.has_thread) worker.start(is_surplus);
  return true;
}

void BorrowedWorkers::borrow_idle(int count) {
  const uint64_t counts = callers + (own_count == 0 ? kCaller + kParallelCaller : 0);
  const int idle_cores = capacity() - static_cast<int>(counts % kParallelCaller);
  const int rivals = std::max(static_cast<int>(counts / kParallelCaller), 1);
  count = std::min(count, (idle_cores + rivals - 1) / rivals);
  for (int i = 0, first = first_choice < idle_cores ? first_choice : 0; i < idle_cores && size_ < count; ++i) {
    const int index = (first + i) % idle_cores;
    if (try_borrow(index, false) && size_ == 1) first_choice = index;
  }
}

void BorrowedWorkers::borrow_exactly(int count) {
  for (int index = 0, usual = capacity() - 1; size_ < count; ++index) {
    if (index == kMaxWorkers) fail("cannot start a thread: all {} are in use", kMaxWorkers);
    try_borrow(index, index >= usual);
  }
}

void BorrowedWorkers::fork(void (*job)(void*, int), void* data) const {
  int rank = size_;
  for (Worker* worker = last_; worker; worker = worker->borrowed_before) {
    worker->rank = rank--;
    worker->job = job;
    worker->data = data;
    if (worker->state.exchange(State::Offered) == State::Asleep) wake(worker->state);
  }
}

void BorrowedWorkers::join() const {
  for (Worker* worker = last_; worker; worker = worker->borrowed_before) {
    std::atomic<State>& state = worker->state;
    if (state == State::Offered && change(state, State::Offered, State::Idle)) continue;
    if (spin_until([&] { return state != State::Running; })) continue;
    change(state, State::Running, State::Awaited);
    while (state == State::Awaited) sleep_while(state, State::Awaited);
  }
}

}  // namespace pirogue
