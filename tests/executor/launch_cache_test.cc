#include "executor/runtime/launch_cache.h"

#include <gmock/gmock.h>

#include "tests/support/matchers.h"
#include "tests/support/op_case.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"

namespace pirogue::test {
namespace {

using runtime::LaunchCache;
using runtime::Prepared;

constexpr size_t kMegabyte = 1 << 20;

std::shared_ptr<Prepared> launch_of(int64_t key, size_t bytes) {
  return std::make_shared<Prepared>(Prepared{.key = {key}, .launch = {.held_bytes = bytes}});
}

TEST(LaunchCache, DropsTheLeastRecentlyUsedAtItsLimit) {
  LaunchCache cache(3 * kMegabyte);
  cache.add(launch_of(1, kMegabyte));
  cache.add(launch_of(2, kMegabyte));
  ASSERT_TRUE(cache.find({1}));
  cache.add(launch_of(3, kMegabyte));
  EXPECT_TRUE(cache.find({1}));
  EXPECT_FALSE(cache.find({2}));
  EXPECT_TRUE(cache.find({3}));
  EXPECT_LE(cache.bytes(), 3 * kMegabyte);
}

TEST(LaunchCache, KeepsALimitedNumberHoweverSmall) {
  LaunchCache of_few(64 * kMegabyte, 10), of_many(64 * kMegabyte, 1000);
  for (int64_t key = 0; key < 5000; ++key) {
    for (LaunchCache* cache : {&of_few, &of_many}) cache->add(launch_of(key, 0));
  }
  EXPECT_FALSE(of_few.find({903}));
  EXPECT_TRUE(of_few.find({904}));
  EXPECT_TRUE(of_many.find({0}));
}

TEST(LaunchCache, KeepsNothingLargerThanItsLimit) {
  LaunchCache cache(kMegabyte);
  cache.add(launch_of(1, 2 * kMegabyte));
  EXPECT_FALSE(cache.find({1}));
  EXPECT_EQ(cache.bytes(), 0);
}

TEST(LaunchCache, AProgramRunsWithNoRoomAtAll) {
  const std::string text = one_op_text("tensor.softmax", {"f32[N]"});
  const Executable model = compile(text, kCpuBackends, {.cache_bytes = 0});
  for (const int64_t size : {3, 9, 3, 3}) {
    const NamedTensors inputs = {{"a", random_tensor({size}, 1)}};
    EXPECT_THAT(model.run(inputs), AreCloseTo(compile_plainly(text).run(inputs)));
  }
}

}  // namespace
}  // namespace pirogue::test
