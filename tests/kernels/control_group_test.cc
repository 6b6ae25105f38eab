#include "support/control_group.h"

#include <gmock/gmock.h>

#include "tests/support/temp_folder.h"

namespace pirogue::test {
namespace {

TEST(ControlGroups, VersionTwoGivesTheLeastOfTheGroupsAbove) {
  const TempFolder root;
  EXPECT_EQ(cpu_quota(root.path()), std::nullopt);
  root.write("proc/self/cgroup", "0::/pods/a:b\n");
  root.write("sys/fs/cgroup/pods/a:b/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/pods/a:b/memory.max", "max\n");
  EXPECT_EQ(cpu_quota(root.path()), std::nullopt);
  EXPECT_EQ(memory_quota(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/cpu.max", "400000 100000\n");
  root.write("sys/fs/cgroup/pods/cpu.max", "150000 100000\n");
  root.write("sys/fs/cgroup/pods/memory.max", "9000\n");
  root.write("sys/fs/cgroup/pods/a:b/memory.max", "7000\n");
  EXPECT_EQ(cpu_quota(root.path()), 1.5);
  EXPECT_EQ(memory_quota(root.path()), 7000);
}

TEST(ControlGroups, VersionOneInAContainerShowsOnlyItsOwnGroup) {
  const TempFolder root;
  root.write("proc/self/cgroup", "5:cpuset:/other\n4:memory:/docker/1\n3:cpu,cpuacct:/docker/1\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cpu_quota(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n");
  EXPECT_EQ(cpu_quota(root.path()), 0.5);
  EXPECT_EQ(memory_quota(root.path()), 4096);
}

}  // namespace
}  // namespace pirogue::test
