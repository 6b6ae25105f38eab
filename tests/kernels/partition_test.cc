#include "kernels/partition.h"

#include <gmock/gmock.h>

#include <mutex>

namespace pirogue::test {
namespace {

std::vector<Partition::Task> tasks_of(const Partition& partition) {
  std::vector<Partition::Task> tasks;
  std::mutex mutex;
  partition.for_each([&](int64_t worker, const Partition::Task& task) {
    const std::scoped_lock lock(mutex);
    EXPECT_LT(worker, partition.workers());
    tasks.push_back(task);
  });
  return tasks;
}

void expect_exact_cover(const Workload& w) {
  const Partition partition(w);
  EXPECT_LE(partition.block_rows(), std::max(w.max_block_rows, w.tile_rows));
  std::vector<int> visits(w.batch * w.rows * w.panels);
  for (const auto& [item, rows, panels] : tasks_of(partition)) {
    EXPECT_TRUE(rows.size() > 0 && rows.size() <= partition.block_rows() && rows.begin % w.tile_rows == 0);
    EXPECT_GT(panels.size(), 0);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        ++visits.at((item * w.rows + row) * w.panels + panel);
      }
    }
  }
  EXPECT_EQ(std::ranges::count(visits, 1), std::ssize(visits));
}

TEST(Partition, CoversEachElementOnce) {
  for (const int threads : {1, 2, 3, 6}) {
    const ThreadLimit limit(threads);
    for (int i = 0; i < 2 * 2 * 3 * 4 * 3; ++i) {
      expect_exact_cover({.batch = 1 + i / 4 % 3,
                          .rows = std::array{1, 9, 40, 203}[i / 12 % 4],
                          .tile_rows = 8,
                          .max_block_rows = 30,
                          .panels = std::array{1, 2, 13}[i / 48],
                          .work = 1000 * kWorkPerThread,
                          .prefers_splitting_panels = i % 2 == 1,
                          .packs_in_each_task = i / 2 % 2 == 1});
    }
  }
}

TEST(Partition, LeavesLittleWorkToOneThread) {
  const ThreadLimit limit(2);
  EXPECT_EQ(Partition({.rows = 100, .work = 2 * kWorkPerThread - 1}).workers(), 1);
  EXPECT_EQ(Partition({.rows = 100, .work = 2 * kWorkPerThread}).workers(), ThreadLimit::current());
}

TEST(Partition, SplitsThePreferredOperand) {
  const ThreadLimit limit(2);
  Workload workload = {.rows = 16, .max_block_rows = 16, .panels = 4, .work = 2 * kWorkPerThread};
  EXPECT_EQ(tasks_of(Partition(workload))[0].rows.size(), 16 / ThreadLimit::current());
  workload.prefers_splitting_panels = true;
  EXPECT_EQ(tasks_of(Partition(workload))[0].panels.size(), 4 / ThreadLimit::current());
}

}  // namespace
}  // namespace pirogue::test
