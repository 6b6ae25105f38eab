#include "pir/dim.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <random>

#include "tests/support/matchers.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

const Dim kN = Dim::symbol("N"), kW = Dim::symbol("W");

TEST(Dim, EqualPolynomialsCompareEqual) {
  EXPECT_EQ((kN + 1) * (kN - 1), kN * kN - 1);
  EXPECT_EQ(kN + kW, kW + kN);
  EXPECT_EQ(kN - kN, 0);
  EXPECT_NE(kN, kW);
}

TEST(Dim, DivisionRoundsDown) {
  EXPECT_EQ(Dim(-7) / 2, -4);
  EXPECT_EQ(Dim(7) / -2, -4);
  EXPECT_EQ(ceil_div(7, 2), 4);
  EXPECT_EQ((kN * 4 + 3) / 4, kN);
  EXPECT_EQ(kN * kW * 6 / (kN * 2), kW * 3);
}

TEST(Dim, ChainedStridesBecomeOneQuotient) { EXPECT_EQ(ceil_div(ceil_div(kW, 2), 2).str(), "(W + 3) / 4"); }

TEST(Dim, OverflowAndDivisionByZeroAreUnknown) {
  const int64_t largest = std::numeric_limits<int64_t>::max();
  EXPECT_TRUE((Dim(largest) + 1).is_unknown());
  EXPECT_TRUE((kN * largest * 2).is_unknown());
  EXPECT_TRUE((kN / 0).is_unknown());
}

TEST(Dim, ProvesOnlyWhatHoldsForEverySize) {
  EXPECT_FALSE(provably_equal(Dim::unknown(), Dim::unknown()));
  EXPECT_FALSE(provably_different(kN, kW));
  EXPECT_TRUE(provably_less(kN, kN + 1));
  EXPECT_FALSE(provably_less(kN, kN * 2));
  EXPECT_EQ(min(kN, kN + kW), kN);
  EXPECT_EQ(max(kN, 0), kN);
}

TEST(Dim, BroadcastTakesWhicheverIsNotOne) {
  EXPECT_EQ(broadcast(1, kN), kN);
  EXPECT_EQ(broadcast(kN, 5), 5);
  EXPECT_EQ(broadcast(broadcast(kN, kW), kN), broadcast(kW, kN));
}

/// An expression, and its value by plain arithmetic.
struct Sample {
  Dim dim;
  int64_t value;
};

Sample random_sample(std::mt19937_64& random, int depth, int64_t n, int64_t w) {
  const int64_t number = static_cast<int64_t>(random() % 12) - 4;
  if (depth == 0) return std::array{Sample{kN, n}, Sample{kW, w}, Sample{number, number}}[random() % 3];
  const Sample a = random_sample(random, depth - 1, n, w);
  const Sample b = random() % 2 ? Sample{number, number} : random_sample(random, depth - 1, n, w);
  switch (random() % 7) {
    case 0:
      return {a.dim + b.dim, a.value + b.value};
    case 1:
      return {a.dim - b.dim, a.value - b.value};
    case 2:
      return {a.dim * b.dim, a.value * b.value};
    case 3:
      return {min(a.dim, b.dim), std::min(a.value, b.value)};
    case 4:
      return {max(a.dim, b.dim), std::max(a.value, b.value)};
    default:
      if (b.value == 0) return {a.dim, a.value};
      return {a.dim / b.dim, std::llround(std::floor(static_cast<double>(a.value) / static_cast<double>(b.value)))};
  }
}

TEST(Dim, RandomExpressionsKeepTheirValueAndReadBack) {
  int checked = 0;
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    std::mt19937_64 random(seed);
    const auto n = static_cast<int64_t>(random() % 20), w = static_cast<int64_t>(random() % 20);
    const Sample sample = random_sample(random, 3, n, w);
    if (sample.dim.is_unknown()) continue;
    SCOPED_TRACE(fmt::format("{} with N = {}, W = {}", sample.dim, n, w));
    const auto value_of = [&](const std::string& symbol) { return symbol == "N" ? n : w; };
    ASSERT_EQ(sample.dim.substitute(value_of), sample.value);
    ASSERT_TRUE(!sample.dim.is_nonnegative() || sample.value >= 0);
    ++checked;
    if (sample.dim.is_constant()) continue;
    const Program program = parse_text(program_text(fmt::format("%x: f32[{}]", sample.dim), "cf.return %x"));
    ASSERT_EQ(program.inputs()[0]->type().dim(0), sample.dim);
  }
  EXPECT_GT(checked, 2500);
}

}  // namespace
}  // namespace pirogue::test
