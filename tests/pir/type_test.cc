#include "pir/type.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "tests/support/matchers.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

const Dim kN = Dim::symbol("N");

Type floats(Dims dims) { return Type::tensor(DType::F32, std::move(dims)); }

TEST(DType, NamesReadBack) {
  for (const DType dtype : kAllDTypes) EXPECT_EQ(dtype_named(name_of(dtype)), dtype);
  EXPECT_EQ(dtype_named("f8"), std::nullopt);
}

TEST(DType, HalvesRoundToNearestEvenOnce) {
  EXPECT_EQ(round_to(DType::F16, 2049), 2048);
  EXPECT_EQ(round_to(DType::F16, 2051), 2052);
  EXPECT_EQ(round_to(DType::BF16, 257), 256);
  EXPECT_EQ(round_to(DType::BF16, 259), 260);
  EXPECT_EQ(round_to(DType::F16, 2049 + 0x1p-30), 2050) << "through f32 this would be a tie";
}

TEST(DType, HalvesOverflowAndUnderflowAtTheirEdges) {
  EXPECT_EQ(round_to(DType::F16, 65519), 65504);
  EXPECT_EQ(round_to(DType::F16, -65520), -INFINITY);
  EXPECT_EQ(round_to(DType::F16, 0x1.1p-25), 0x1p-24);
  EXPECT_EQ(round_to(DType::F16, 0x1p-25), 0);
  EXPECT_TRUE(std::signbit(round_to(DType::BF16, -0.0)));
  EXPECT_TRUE(std::isnan(round_to(DType::BF16, NAN)));
}

TEST(DType, EveryHalfSurvivesWidening) {
  for (const DType dtype : {DType::F16, DType::BF16}) {
    for (int pattern = 0; pattern <= 0xFFFF; ++pattern) {
      auto bits = static_cast<uint16_t>(pattern);
      double wide = 0;
      load_elements(dtype, &bits, 1, &wide);
      store_elements(dtype, &wide, 1, &bits);
      ASSERT_TRUE(std::isnan(wide) || bits == pattern) << name_of(dtype) << ' ' << pattern;
    }
  }
}

TEST(DType, IntegersWrapAndRealsTruncate) {
  EXPECT_EQ(wrap_to(DType::I8, 200), -56);
  EXPECT_EQ(wrap_to(DType::U8, -1), 255);
  EXPECT_EQ(truncate(-2.9), -2);
  EXPECT_EQ(truncate(NAN), 0);
  EXPECT_EQ(truncate(1e30), std::numeric_limits<int64_t>::max());
}

TEST(Tensor, RefusesImpossibleShapes) {
  EXPECT_THAT([] { Tensor(DType::F32, {2, -1}); }, FailsWith("negative size"));
  EXPECT_THAT([] { Tensor(DType::F32, {1 << 30, 1 << 30, 1 << 30}); }, FailsWith("too large"));
  EXPECT_THAT([] { f32({3}, {1, 2}); }, FailsWith("2 values do not fill the shape [3]"));
}

TEST(Type, PrintsEachKind) {
  EXPECT_EQ(Type().str(), "none");
  EXPECT_EQ(Type::scalar(DType::I8).str(), "i8");
  EXPECT_EQ(floats({kN, 3, Dim::unknown()}).str(), "f32[N, 3, ?]");
  EXPECT_EQ(Type::of_dialect("cf.list", {Type::unranked(DType::Bool)}).str(), "!cf.list<bool[*]>");
}

TEST(Type, CountsNegativeAxesFromTheEnd) {
  EXPECT_EQ(floats({2, 3}).dim(-1), 3);
  EXPECT_THAT([] { floats({2, 3}).axis(-3); }, FailsWith("axis -3 is outside f32[2, 3]"));
}

TEST(Type, TheCommonTypeForgetsOnlyWhatDiffers) {
  EXPECT_EQ(common_type(floats({kN, 3}), floats({kN, 4})), floats({kN, Dim::unknown()}));
  EXPECT_EQ(common_type(floats({3}), floats({3, 1})), Type::unranked(DType::F32));
  EXPECT_EQ(common_type(Type(), floats({3})), floats({3}));
  EXPECT_EQ(common_type(floats({3}), Type::tensor(DType::I32, {3})), std::nullopt);
}

TEST(Type, IsCompatibleUnlessProvablyDifferent) {
  EXPECT_TRUE(compatible(floats({kN}), floats({3})));
  EXPECT_FALSE(compatible(floats({4}), floats({3})));
  EXPECT_FALSE(compatible(floats({kN}), floats({kN, 1})));
}

TEST(Interning, GivesEqualThingsOneIdentity) {
  Context own;
  EXPECT_EQ(own.intern(floats({kN + 1})).identity(), own.intern(floats({1 + kN})).identity());
  EXPECT_NE(own.intern(floats({1})).identity(), own.intern(floats({2})).identity());
  EXPECT_EQ(own.intern(counting({2})).identity(), own.intern(counting({2})).identity());
}

TEST(Interning, KeepsApartWhatOnlyLooksAlike) {
  Context own;
  EXPECT_NE(own.intern(Ints{}).identity(), own.intern(Floats{}).identity());
  EXPECT_NE(own.intern(0.0).identity(), own.intern(-0.0).identity());
  EXPECT_NE(own.intern(counting({32})).identity(), own.intern(random_tensor({32}, 1)).identity());
}

TEST(Context, RefusesTakenAndUnknownNames) {
  Context own;
  const Dialect toy = {.name = "toy", .ops = {{.name = "toy.op"}}};
  own.add(toy);
  EXPECT_THAT([&] { own.add(toy); }, FailsWith("toy.op is registered twice"));
  EXPECT_THAT([&] { own.op("toy.other"); }, FailsWith("unknown op \"toy.other\""));
}

}  // namespace
}  // namespace pirogue::test
