// A sum of millions of equal terms is percents off if one f32 total takes them all.

#include "tests/support/long_sums.h"

#include <gmock/gmock.h>

#include "tests/support/matchers.h"
#include "tests/support/op_case.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"

namespace pirogue::test {
namespace {

class LongSum : public testing::TestWithParam<LongSumCase> {};

TEST_P(LongSum, DoesNotDrift) {
  for (const Strings& backends : {kCpuBackends, Strings{kFallback}}) expect_no_drift(GetParam(), backends, 1 << 21);
}

TEST(LongSums, AScatterRoundsOnce) {
  constexpr int64_t kCount = 1 << 19;
  Ints places(kCount, 2);
  places[5] = -3;
  const std::vector operands = {counting({3, 2}), i64({kCount}, places), f32({2}, {0.7F, 1})};
  const Tensor sums = run_text(
      one_op_text(R"(tensor.scatter {kind = "sum", negative_wraps = true})", {"f32[3, 2]", "i64[N]", "f32[2]"}),
      as_operands(operands))[0];
  EXPECT_THAT(sums, IsCloseTo(f32({3, 2}, {1.7, 3, 3, 4, 5 + 0.7 * (kCount - 1), 5 + kCount})));
}

INSTANTIATE_TEST_SUITE_P(Kernels, LongSum, testing::ValuesIn(long_sums()), ByName());

}  // namespace
}  // namespace pirogue::test
