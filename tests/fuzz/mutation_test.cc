#include <gmock/gmock.h>

#include "support/text.h"
#include "tests/fuzz/targets.h"

namespace pirogue::test {
namespace {

constexpr int kMutants = 1500;

class Mutants : public testing::TestWithParam<FuzzTarget> {};

INSTANTIATE_TEST_SUITE_P(Readers, Mutants, testing::ValuesIn(fuzz_targets().begin(), fuzz_targets().end()),
                         [](const auto& info) { return info.param.name; });

TEST_P(Mutants, AreAnsweredOrRefusedWithAnError) {
  const Strings seeds = GetParam().seeds();
  for (const std::string& seed : seeds) GetParam().consume(seed);
  std::mt19937_64 random(seeds.size());
  int refused = 0;
  for (int i = 0; i < kMutants; ++i) {
    const std::string& seed = seeds[i % seeds.size()];
    try {
      GetParam().consume(random() % 2 ? with_bytes_changed(seed, random) : GetParam().mutate(seed, random));
    } catch (const Error&) {
      ++refused;
    } catch (const std::exception& other) {
      ADD_FAILURE() << "mutant " << i << ": " << other.what();
    }
  }
  EXPECT_THAT(refused, testing::AllOf(testing::Gt(0), testing::Lt(kMutants)));
}

}  // namespace
}  // namespace pirogue::test
