#include "support/threads.h"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "support/shared_by_key.h"

namespace pirogue::test {
namespace {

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
