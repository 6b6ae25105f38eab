#include "support/threads.h"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <barrier>
#include <filesystem>
#include <mutex>
#include <set>
#include <thread>

#include "support/fork.h"
#include "support/limits.h"
#include "support/memory.h"
#include "support/shared_by_key.h"
#include "support/thread_group.h"
#include "tests/support/busy_cores.h"
#include "tests/support/matchers.h"

namespace pirogue::test {
namespace {

/// Calls `body(worker)` on two threads at once.
void on_two_threads(const std::function<void(int64_t)>& body) {
  const ThreadLimit limit(2);
  std::barrier both(2);
  share_tasks(2, 2, [&](int64_t worker, int64_t /*index*/) {
    both.arrive_and_wait();
    body(worker);
  });
}

/// The child begins with an empty pool.
void in_child(const std::function<void()>& body) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    body();
    std::fflush(stdout);
    _exit(testing::Test::HasFailure());
  }
  int status = 1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

int64_t thread_count() { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); }

void meet_at_a_barrier(int threads) {
  using Barrier = std::barrier<>;
  Barrier all(threads);
  Barrier* const pointer = &all;
  const auto meet = [](const void* body, int64_t, int64_t) {
    (*static_cast<Barrier* const*>(body))->arrive_and_wait();
  };
  ThreadGroup(threads, ThreadGroup::Tasks::Synchronized).run(threads, meet, static_cast<const void*>(&pointer));
}

TEST(ShareTasks, DoesEachOnceWithTheWorkersAllowed) {
  for (const int threads : {1, 3}) {
    const ThreadLimit limit(threads);
    for (const auto& [count, workers] : {std::pair{0, 2}, {1, 2}, {2, 3}, {101, 2}, {101, 3}, {200, 70}}) {
      std::vector<std::atomic<int>> times(count);
      std::atomic<int> strangers = 0;
      share_tasks(count, workers, [&, most = std::min(workers, threads)](int64_t worker, int64_t index) {
        ++times[index];
        strangers += worker >= most;
      });
      EXPECT_EQ(std::count(times.begin(), times.end(), 1), count);
      EXPECT_EQ(strangers, 0);
    }
  }
}

TEST(ShareTasks, AThreadThatIsBehindIsHelped) {
  constexpr int kCount = 10;
  const ThreadLimit limit(2);
  std::atomic<int> done = 0;
  std::array<int, 2> done_by = {};
  share_tasks(kCount, 2, [&](int64_t worker, int64_t /*index*/) {
    while (worker == 1 && done < kCount - 1) std::this_thread::yield();
    ++done_by.at(worker);
    ++done;
  });
  EXPECT_GE(done_by[0], kCount - 1);
}

TEST(ShareTasks, ATaskRunsUnderItsCallersScopes) {
  const Limits limits = {.max_trips = 7};
  const LimitScope limited(limits);
  const BudgetScope counted(std::make_shared<MemoryBudget>(1000));
  on_two_threads([](int64_t /*worker*/) {
    EXPECT_EQ(LimitScope::current().max_trips, 7);
    EXPECT_EQ(ThreadLimit::current(), 2);
    EXPECT_THAT([] { allocate_bytes(2000); }, FailsWith("the memory limit is 1000"));
  });
}

TEST(ShareTasks, AnErrorOnEitherThreadReachesTheCaller) {
  for (const int64_t failing : {0, 1, 1}) {
    const auto body = [=](int64_t worker) {
      if (worker == failing) fail("worker {} failed", worker);
    };
    EXPECT_THAT([&] { on_two_threads(body); }, FailsWith(fmt::format("worker {} failed", failing)));
  }
}

TEST(ShareTasks, AnInterruptSkipsTheRest) {
  std::atomic<bool> interrupted = false;
  const Limits limits = {.interrupt = &interrupted};
  const LimitScope limited(limits);
  const ThreadLimit limit(2);
  std::atomic<int> done = 0;
  const auto body = [&](int64_t /*worker*/, int64_t /*index*/) {
    interrupted = true;
    ++done;
  };
  EXPECT_THAT([&] { share_tasks(100, 2, body); }, FailsWith("interrupted"));
  EXPECT_LE(done, 2);
}

TEST(ParallelFor, HasTheSameChunksInATaskAndOnBusyCores) {
  const auto chunks = [] {
    std::mutex mutex;
    std::set<std::pair<int64_t, int64_t>> all;
    parallel_for(1001, 5, [&](int64_t begin, int64_t end) {
      const std::scoped_lock lock(mutex);
      all.emplace(begin, end);
    });
    return all;
  };
  const ThreadLimit limit(2);
  const auto expected = chunks();
  int64_t covered = 0;
  for (const auto& [begin, end] : expected) EXPECT_EQ(begin, std::exchange(covered, end));
  EXPECT_EQ(covered, 1001);
  on_two_threads([&](int64_t /*worker*/) { EXPECT_EQ(chunks(), expected); });
  const BusyCores busy(2);
  EXPECT_EQ(chunks(), expected);
}

TEST(ThreadPool, LendsNoWorkerWhileCallersFillTheCores) {
  in_child([] {
    const BusyCores busy(2);
    const ThreadLimit limit(2);
    const int64_t before = thread_count();
    share_tasks(100, 2, [](int64_t worker, int64_t /*index*/) { EXPECT_EQ(worker, 0); });
    EXPECT_EQ(thread_count(), before);
  });
}

TEST(ThreadPool, IdleCallersHoldNoThreads) {
  in_child([] {
    constexpr int kCallers = 40;
    std::mutex turn;
    std::barrier step(kCallers + 1);
    std::vector<std::jthread> callers;
    for (int i = 0; i < kCallers; ++i) {
      callers.emplace_back([&] {
        turn.lock();
        on_two_threads([](int64_t /*worker*/) {});
        turn.unlock();
        step.arrive_and_wait();
        step.arrive_and_wait();
      });
    }
    step.arrive_and_wait();
    EXPECT_EQ(thread_count(), 1 + kCallers + 1);
    step.arrive_and_wait();
  });
}

TEST(ThreadPool, SynchronizedTasksGetThreadsEvenInsideATaskAndTheSurplusEnds) {
  in_child([] {
    on_two_threads([](int64_t /*worker*/) { meet_at_a_barrier(pool_cores() + 2); });
    while (thread_count() > std::max(pool_cores(), 2)) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    meet_at_a_barrier(pool_cores() + 2);
  });
}

TEST(ThreadPool, AThreadThatCannotStartIsAnError) {
  in_child([] {
    const auto set_stack_bytes = [](size_t bytes) {
      pthread_attr_t attributes;
      pthread_attr_init(&attributes);
      pthread_attr_setstacksize(&attributes, bytes);
      pthread_setattr_default_np(&attributes);
      pthread_attr_destroy(&attributes);
    };
    set_stack_bytes(size_t{1} << 60);
    EXPECT_THAT([] { on_two_threads([](int64_t /*worker*/) {}); }, FailsWith("cannot start a thread"));
    set_stack_bytes(size_t{1} << 20);
    on_two_threads([](int64_t /*worker*/) {});
  });
}

TEST(ThreadPool, WorksInAChildThatIsForkedDuringALoop) {
  std::atomic<bool> has_forked = false;
  std::barrier inside(3);
  const std::jthread caller([&] {
    on_two_threads([&](int64_t /*worker*/) {
      inside.arrive_and_wait();
      has_forked.wait(false);
    });
  });
  inside.arrive_and_wait();
  in_child([] { on_two_threads([](int64_t /*worker*/) {}); });
  has_forked = true;
  has_forked.notify_all();
}

TEST(ThreadPool, ATaskOfAGuardedCallerDoesNotQueueBehindAFork) {
  std::jthread forker;
  const ForkGuard guard;
  forker = std::jthread([] { in_child([] {}); });
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  std::atomic<int> guarded = 0;
  on_two_threads([&](int64_t /*worker*/) {
    const ForkGuard inner;
    ++guarded;
  });
  EXPECT_EQ(guarded, 2);
}

TEST(ThreadLimit, IsOneInsideAParallelRegion) {
  const ThreadLimit outer(2);
  parallel_for(2, 1, [](int64_t /*begin*/, int64_t /*end*/) {
    const ThreadLimit inner(4);
    EXPECT_EQ(ThreadLimit::current(), 1);
  });
}

TEST(SharedByKey, MakesAnewOnlyWhatNobodyHolds) {
  SharedByKey<int> shared;
  int made = 0;
  const auto get = [&](const char* key) { return shared.find_or(key, [&] { return std::make_shared<int>(++made); }); };
  const auto held = get("a");
  EXPECT_EQ(*get("b"), 2);
  EXPECT_EQ(get("a"), held);
  EXPECT_EQ(*get("b"), 3);
}

}  // namespace
}  // namespace pirogue::test
