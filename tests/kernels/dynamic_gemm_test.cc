#include <gmock/gmock.h>

#include "tests/support/layers.h"
#include "tests/support/oracle.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

constexpr Tolerance kLongSums = {1e-4, 2e-4};

TEST(GeneratedDynamicGemm, CoversAnySizesWithEitherOperandTransposed) {
  for (const bool left : {false, true}) {
    for (const bool right : {false, true}) {
      const auto text_for = [&](int depth, int columns) {
        const std::string matrix =
            right ? fmt::format("{}, {}", columns, depth) : fmt::format("{}, {}", depth, columns);
        return program_text(
            fmt::format("%x: f32[B, {}], %w: f32[{}]", left ? "K, M" : "M, K", matrix),
            fmt::format("%y = tensor.matmul %x, %w {{transpose_left = {}, transpose_right = {}}}\ncf.return %y", left,
                        right));
      };
      for (const auto& [items, rows, depth, columns] : {std::array{1, 1, 1, 1},
                                                        {3, 5, 7, 9},
                                                        {1, 251, 37, 50},
                                                        {1, 13, 301, 203},
                                                        {2, 9, 1031, 17},
                                                        {13, 20, 64, 32}}) {
        const std::string text = text_for(depth, columns);
        expect_like_reference(text, "llvm f32 matmul", {random_inputs(text, {{"B", items}, {"M", rows}, {"K", depth}})},
                              kLongSums);
      }
    }
  }
}

void expect_epilogue(const std::string& ops, const std::string& kernel) {
  const std::string text = program_text("%x: f32[B, M, 40], %w: f32[40, 37], %bias: f32[37], %other: f32[B, M, 37]",
                                        constant_line("zero", Tensor::of_floats(DType::F32, {}, {0})) +
                                            "%sums = tensor.matmul %x, %w\n" + ops + "\ncf.return %y");
  expect_like_reference(text, kernel,
                        {random_inputs(text, {{"B", 2}, {"M", 150}}, 1), random_inputs(text, {{"B", 2}, {"M", 150}}, 2),
                         random_inputs(text, {{"B", 1}, {"M", 1}})},
                        kLongSums);
}

TEST(GeneratedDynamicGemm, ReadsItsBiasAnewOnEachCall) {
  expect_epilogue("%a = tensor.add %sums, %bias\n%b = tensor.add %a, %other\n%y = tensor.relu %b",
                  "llvm f32 matmul + add + add + relu");
}

TEST(GeneratedDynamicGemm, TakesTheGradientOfARelu) {
  expect_epilogue("%is_on = tensor.less %zero, %other\n%y = tensor.select %is_on, %sums, %zero",
                  "llvm f32 matmul + less + select");
}

}  // namespace
}  // namespace pirogue::test
