// A fiber runs one thread after another until one of them has to wait, and only then does the next fiber start.
// So a kernel with no barrier or shuffle is a plain loop.

#include "tests/simulator/grid.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <csetjmp>
#include <span>

#include "tests/simulator/graphs.h"

namespace pirogue::simulator {
namespace {

constexpr size_t kWarp = 32, kMaxThreads = 1024, kStackBytes = 256 << 10;

enum class State : uint8_t { kDone, kAtBarrier, kAtShuffle };

struct Fiber {
  std::jmp_buf registers;
  void* stack;
};

struct Thread {
  Index index;
  State state;
  Fiber* fiber;
  /// The barrier's line or the shuffle's mask, on which all participants must agree.
  unsigned meeting;
  unsigned source_lane;
  unsigned long given, received;
};

struct Launch {
  const Entry* entry;
  const void* argument;
  std::span<Thread> threads;
  size_t started;
  bool is_backwards;
  cudaError_t fault;
  const char* fault_reason;
};

Launch launch;
Thread all_threads[kMaxThreads], *current_thread;
Fiber scheduler, fibers[kMaxThreads], *current_fiber;

/// Unlike swapcontext, this makes no system call.
[[gnu::noinline]] void switch_fibers(Fiber& from, Fiber& to) {
  if (_setjmp(from.registers) == 0) _longjmp(to.registers, 1);
}

void enter(Thread& thread) {
  current_thread = &thread;
  simulated_position.thread = thread.index;
}

size_t in_turn(size_t i, size_t count) { return launch.is_backwards ? count - 1 - i : i; }

[[noreturn]] void run_threads() {
  while (true) {
    while (launch.started < launch.threads.size()) {
      enter(launch.threads[in_turn(launch.started++, launch.threads.size())]);
      launch.entry->run(launch.argument);
      current_thread->state = State::kDone;
    }
    switch_fibers(*current_fiber, scheduler);
  }
}

[[gnu::noinline]] void start(Fiber& fiber) {
  fiber.stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  mprotect(fiber.stack, 1, PROT_NONE);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = fiber.stack, .ss_size = kStackBytes};
  context.uc_link = nullptr;
  makecontext(&context, run_threads, 0);
  if (_setjmp(scheduler.registers) == 0) setcontext(&context);
}

void run(Fiber& fiber) {
  current_fiber = &fiber;
  fiber.stack ? switch_fibers(scheduler, fiber) : start(fiber);
  require(launch.fault == cudaSuccess, launch.fault, "{}", launch.fault_reason);
}

void resume(Thread& thread) {
  enter(thread);
  run(*thread.fiber);
}

unsigned long wait_at(State state, unsigned meeting, unsigned long given) {
  Thread& thread = *current_thread;
  thread.state = state, thread.meeting = meeting, thread.given = given, thread.fiber = current_fiber;
  switch_fibers(*current_fiber, scheduler);
  return thread.received;
}

/// Abandons the fiber, since no work runs after a fault.
[[noreturn]] void fault(cudaError_t status, const char* reason) {
  launch.fault = status, launch.fault_reason = reason;
  _longjmp(scheduler.registers, 1);
}

/// Completes the shuffle with this mask, if all its live lanes have arrived.
bool try_shuffle(std::span<Thread> warp, unsigned mask) {
  unsigned there = 0;
  for (size_t lane = 0; lane < warp.size(); ++lane) {
    if ((mask >> lane & 1) == 0 || warp[lane].state == State::kDone) continue;
    if (warp[lane].state != State::kAtShuffle || warp[lane].meeting != mask) return false;
    there |= 1U << lane;
  }
  for (size_t lane = 0; lane < warp.size(); ++lane) {
    const unsigned source = warp[lane].source_lane;
    if (there >> lane & 1) warp[lane].received = there >> source & 1 ? warp[source].given : 0x7ff97ff97ff97ff9;
  }
  for (size_t lane = 0; lane < warp.size(); ++lane) {
    if (there >> lane & 1) resume(warp[lane]);
  }
  return true;
}

void run_shuffles(std::span<Thread> warp) {
  const auto moves_on = [&](const Thread& lane) {
    return lane.state == State::kAtShuffle && try_shuffle(warp, lane.meeting);
  };
  while (std::ranges::count(warp, State::kAtShuffle, &Thread::state) > 0) {
    require(std::ranges::any_of(warp, moves_on), cudaErrorLaunchFailure, "a lane in a shuffle's mask never reaches it");
  }
}

void run_block() {
  const std::span<Thread> threads = launch.threads;
  launch.started = 0;
  launch.is_backwards = !launch.is_backwards;
  for (Fiber* fiber = fibers; launch.started < threads.size(); ++fiber) run(*fiber);
  while (std::ranges::any_of(threads, [](const Thread& thread) { return thread.state != State::kDone; })) {
    const size_t warps = (threads.size() + kWarp - 1) / kWarp;
    for (size_t i = 0; i < warps; ++i) {
      const size_t first = in_turn(i, warps) * kWarp;
      run_shuffles(threads.subspan(first, std::min(kWarp, threads.size() - first)));
    }
    const auto is_with_first = [&](const Thread& thread) {
      return thread.state == threads[0].state && (thread.state == State::kDone || thread.meeting == threads[0].meeting);
    };
    require(std::ranges::all_of(threads, is_with_first), cudaErrorLaunchFailure, "not every thread reaches a barrier");
    if (threads[0].state == State::kDone) return;
    const bool any = std::ranges::any_of(threads, [](const Thread& thread) { return thread.given != 0; });
    for (Thread& thread : threads) thread.received = any;
    for (size_t i = 0; i < threads.size(); ++i) resume(threads[in_turn(i, threads.size())]);
  }
}

size_t count_of(Index size) { return size_t{size.x} * size.y * size.z; }

Index index_of(size_t i, Index size) {
  return {static_cast<unsigned>(i % size.x), static_cast<unsigned>(i / size.x % size.y),
          static_cast<unsigned>(i / size.x / size.y)};
}

}  // namespace

void run_grid(const std::string& name, const Entry& entry, const void* argument, Index grid_size, Index block_size) {
  launch = {&entry, argument, {all_threads, count_of(block_size)}, 0, launch.is_backwards, cudaSuccess, ""};
  for (size_t i = 0; i < launch.threads.size(); ++i) launch.threads[i].index = index_of(i, block_size);
  try {
    for (size_t i = count_of(grid_size); i-- > 0;) {
      simulated_position = {{}, index_of(i, grid_size), block_size, grid_size};
      run_block();
    }
  } catch (Refusal<cudaError_t>& refusal) {
    refusal.reason += ", in the kernel " + name;
    throw;
  }
}

extern "C" {

Position simulated_position;

bool simulated_barrier(bool predicate, int line) { return wait_at(State::kAtBarrier, line, predicate) != 0; }

unsigned long simulated_shuffle(unsigned mask, unsigned long bits, int lane_mask, int width) {
  const unsigned lane = (current_thread - all_threads) % kWarp, source = (lane ^ lane_mask) % kWarp;
  if ((mask >> lane & 1) == 0) fault(cudaErrorIllegalInstruction, "a lane is not in the mask of its own shuffle");
  // A lane may read from an earlier group of `width` lanes, but not from a later one.
  current_thread->source_lane = source / width > lane / width ? lane : source;
  return wait_at(State::kAtShuffle, mask, bits);
}

void simulated_set_condition(unsigned long long handle, unsigned value) {
  if (!set_condition(handle, value)) fault(cudaErrorIllegalAddress, "a condition is set from outside its graph");
}

void simulated_misaligned_access() { fault(cudaErrorMisalignedAddress, "an address is misaligned"); }

}  // extern "C"
}  // namespace pirogue::simulator
