#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>

#include "dialects/attributes.h"
#include "support/halves.h"
#include "support/memory.h"
#include "support/target.h"
#include "tests/support/matchers.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::HasSubstr;

constexpr int64_t kWords = 3001, kWidth = 100;
constexpr Tolerance kTolerance = {1e-4, 1e-4};

/// In f32, with elements that `dtype` holds exactly.
Tensor exact_in(DType dtype, const Shape& shape) { return f32(shape, random_tensor(shape, 1, dtype).floats()); }

Tensor transposed(const Tensor& matrix) {
  return run_text(program_text("%x: f32[M, N]", "%y = tensor.transpose %x {perm = [1, 0]}\ncf.return %y"),
                  {{"x", matrix}})[0];
}

/// `table[ids] @ weights * 0.3`, compiled with or without the optimisations.
Executable language_model(const Weight& table, const Weight& weights, bool optimizes) {
  Program program = parse_text(program_text("%ids: i64[N]", R"(
%table = tensor.constant {value = dense<f32[1, 1], [0]>}
%weights = tensor.constant {value = dense<f32[1, 1], [0]>}
%factor = tensor.constant {value = dense<f32[], [0.3]>}
%rows = tensor.gather %table, %ids
%logits = tensor.matmul %rows, %weights
%y = tensor.mul %logits, %factor
cf.return %y)"),
                               optimizes ? kCpuBackends : kReference);
  value_named(program, "table")->producer()->set_attr(kValueAttr, table);
  value_named(program, "weights")->producer()->set_attr(kValueAttr, weights);
  return {std::move(program), engine_with(optimizes ? kCpuBackends : kReference).registry(), {.optimize = optimizes}};
}

TEST(NarrowWeights, OnlyAnExactTypeIsChosen) {
  EXPECT_EQ(narrowest_exact_dtype(f32({4}, {1, -0.0, 0x1p100, INFINITY})), DType::BF16);
  EXPECT_EQ(narrowest_exact_dtype(f32({2}, {1 + 0x1p-10, 0x1p-24})), DType::F16);
  EXPECT_EQ(narrowest_exact_dtype(f32({2}, {1 + 0x1p-10, 0x1p100})), DType::F32);
  Floats elements(100'000, 1);
  elements.back() += 0x1p-23;
  EXPECT_EQ(narrowest_exact_dtype(f32({100'000}, elements)), DType::F32);
}

TEST(NarrowWeights, TakeTheirOwnSizeOnceAndChangeNoAnswer) {
  for (const DType dtype : {DType::BF16, DType::F16, DType::F32}) {
    for (const bool is_tied : {false, true}) {
      const Tensor table = exact_in(dtype, {kWords, kWidth});
      const Tensor weights = is_tied ? transposed(table) : exact_in(dtype, {kWidth, kWords});
      const Executable plain = language_model(table, weights, false);
      const Weight own_table = table, own_weights = weights;
      const auto budget = std::make_shared<MemoryBudget>(SIZE_MAX);
      const Executable fast = [&] {
        const BudgetScope counted(budget);
        return language_model(own_table, own_weights, true);
      }();
      const double copies = is_tied ? 1 : 2;
      if (dtype != DType::F32 && (dtype == DType::BF16 || cpu_target().converts_f16)) {
        EXPECT_NEAR(budget->used(), copies * kWords * kWidth * 2, 60'000) << name_of(dtype) << is_tied;
      }
      for (const int64_t count : {0, 1, 2, 5, 40}) {
        Ints ids(count);
        for (int64_t i = 0; i < count; ++i) ids[i] = i * 149 - kWords;
        EXPECT_THAT(fast.run({{"ids", i64({count}, ids)}}),
                    AreCloseTo(plain.run({{"ids", i64({count}, ids)}}), kTolerance));
      }
      EXPECT_THAT([&] { fast.run({{"ids", i64({1}, {kWords})}}); }, testing::ThrowsMessage<Error>(HasSubstr("3001")));
      EXPECT_EQ(own_table.load().bytes(), table.bytes());
      EXPECT_EQ(own_weights.load().bytes(), weights.bytes());
    }
  }
}

}  // namespace
}  // namespace pirogue::test
