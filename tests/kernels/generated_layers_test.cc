// The register-tiled convolutions and matmuls, their epilogues, and pooling.

#include <gmock/gmock.h>

#include "support/target.h"
#include "tests/support/layers.h"
#include "tests/support/op_case.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::Contains;

template <class Row>
std::vector<Row> named(std::vector<Row> rows, const Strings& names) {
  std::erase_if(rows, [&](const Row& row) { return std::ranges::count(names, row.name) == 0; });
  return rows;
}

class GeneratedLayer : public testing::TestWithParam<Layer> {};

TEST_P(GeneratedLayer, MatchesReferenceInEachFloatType) {
  for (const DType dtype : {DType::F32, DType::F16, DType::BF16}) {
    if (!multiplies_faster(dtype)) check_with_constant_weights(GetParam(), "llvm", dtype);
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, GeneratedLayer,
                         testing::ValuesIn(named(layers(),
                                                 {"Pointwise", "UnevenPads", "SamePadding", "Depthwise", "Dilated",
                                                  "ChannelsLast", "Conv1d", "Conv3d", "Transposed", "TransposedPadded",
                                                  "Transposed1d", "Matmul", "MatmulRightTransposed"})),
                         ByName());

class GeneratedBatch : public testing::TestWithParam<Layer> {};

TEST_P(GeneratedBatch, MatchesReference) { check_with_weights_that_change(GetParam(), "llvm"); }

INSTANTIATE_TEST_SUITE_P(Kernels, GeneratedBatch,
                         testing::ValuesIn(named(layers(), {"Matmul", "MatmulLeftTransposed", "MatmulRightTransposed",
                                                            "MatmulBroadcast", "MatmulOfVector"})),
                         ByName());

class GeneratedPool : public testing::TestWithParam<SingleOp> {};

TEST_P(GeneratedPool, MatchesReferenceInEachFloatType) {
  for (const DType dtype : {DType::F32, DType::F16, DType::BF16}) {
    const std::string text = one_op_text(GetParam().op, {in_dtype(GetParam().operands[0], dtype)});
    expect_like_reference(text, fmt::format("llvm {} pool", dtype), with_extremes(two_shapes(text)), sums_in(dtype));
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, GeneratedPool, testing::ValuesIn(poolings()), ByName());

std::vector<EpilogueCase> epilogues() {
  return {
      {"Bias", "%out = tensor.add %bias, %y", " + add"},
      {"Gate", "%a = tensor.sigmoid %y\n%b = tensor.sub %k, %a\n%out = tensor.mul %b, %y", " + sigmoid + sub + mul"},
      {"TwoResiduals", "%a = tensor.mul %r, %y\n%b = tensor.prelu %a, %bias\n%out = tensor.sub %b, %s",
       " + mul + prelu + sub"},
      {"UpToTheThirdResidual", "%a = tensor.mul %r, %y\n%b = tensor.sub %a, %s\n%out = tensor.max %b, %t",
       " + mul + sub"},
      {"NoneForABroadcastResidual", "%m = tensor.reduce %r {kind = \"max\", axes = [1]}\n%out = tensor.add %y, %m", ""},
      {"NoneForAResultThatIsReadLater", "%a = tensor.relu %y\n%out = tensor.concat %a, %y", ""},
  };
}

class GeneratedEpilogue : public testing::TestWithParam<EpilogueCase> {
 protected:
  static void check_after(const std::string& op, const std::string& attributes, const Shape& weights,
                          const std::string& result) {
    const std::string text =
        program_text(fmt::format("%x: f32[N, H, W, 19], %r: {0}, %s: {0}, %t: {0}", result),
                     constant_line("w", random_tensor(weights, 1)) + constant_line("bias", random_tensor({21}, 2)) +
                         constant_line("k", f32({}, {1.5})) +
                         fmt::format("%y = {} %x, %w {}\n{}\ncf.return %out", op, attributes, GetParam().ops));
    std::vector<NamedTensors> calls = two_shapes(text);
    calls.push_back(random_inputs(text, {{"N", 2}, {"H", 15}, {"W", 18}}));
    expect_like_reference(text, "llvm f32 " + short_name_in(op) + GetParam().fused, calls, {1e-4, 1e-4});
  }
};

TEST_P(GeneratedEpilogue, MatchesReferenceAfterEachLayer) {
  check_after("tensor.matmul", "", {19, 21}, "f32[N, H, W, 21]");
  check_after("tensor.conv", R"({strides = [1, 1], pads = [1, 1, 1, 1], layout = "nhwc"})", {21, 19, 3, 3},
              "f32[N, H, W, 21]");
  check_after("tensor.conv_transpose", R"({strides = [2, 3], layout = "nhwc"})", {19, 21, 2, 3},
              "f32[N, 2 * H, 3 * W, 21]");
}

INSTANTIATE_TEST_SUITE_P(Kernels, GeneratedEpilogue, testing::ValuesIn(epilogues()), ByName());

TEST(GeneratedGemm, CoversAnyNumberOfRowsAndColumns) {
  for (const int64_t columns : {1, 8, 17, 24, 32, 47, 64, 100, 401}) {
    const std::string text = program_text("%x: f32[N, 67]", constant_line("w", random_tensor({67, columns}, 1)) +
                                                                "%y = tensor.matmul %x, %w\ncf.return %y");
    std::vector<NamedTensors> calls;
    for (const int64_t rows : {1, 2, 3, 7, 11, 13, 20, 83, columns < 50 ? 1009 : 251}) {
      calls.push_back(random_inputs(text, {{"N", rows}}));
    }
    expect_like_reference(text, "llvm f32 matmul", calls, kReorderedSums);
  }
}

TEST(GeneratedGemm, ReadsThePlanesOfAPictureItself) {
  for (const char* attributes : {"strides = [2, 2], pads = [1, 1, 1, 1]", "strides = [1, 1], dilations = [1, 2]"}) {
    const std::string text = program_text("%x: f32[N, 3, H, W]",
                                          constant_line("w", random_tensor({19, 3, 3, 3}, 1)) +
                                              fmt::format("%y = tensor.conv %x, %w {{{}}}\ncf.return %y", attributes));
    std::vector<NamedTensors> calls = two_shapes(text);
    calls.push_back(random_inputs(text, {{"N", 2}, {"H", 61}, {"W", 47}}));
    expect_like_reference(text, "llvm f32 transpose + conv", calls, kReorderedSums);
  }
}

TEST(GeneratedGemm, EnlargesToFewChannels) {
  for (const Shape& filter : {Shape{19, 1, 2, 2}, {5, 2, 1, 3}, {24, 1, 3, 2}, {7, 3, 4, 2}}) {
    const std::string text =
        program_text(fmt::format("%x: f32[N, {}, H, W]", filter[0]),
                     constant_line("w", random_tensor(filter, 1)) +
                         fmt::format("%y = tensor.conv_transpose %x, %w {{strides = [{}, {}]}}\ncf.return %y",
                                     filter[2], filter[3]));
    std::vector<NamedTensors> calls = two_shapes(text);
    calls.push_back(random_inputs(text, {{"N", 2}, {"H", 31}, {"W", 47}}));
    expect_like_reference(text, "llvm f32 conv_transpose", calls, kReorderedSums);
  }
}

TEST(GeneratedGemm, SplitsALongKBeforeItsEpilogue) {
  const std::string text =
      program_text("%x: f32[N, 7001]", constant_line("w", random_tensor({7001, 50}, 1)) +
                                           "%y = tensor.matmul %x, %w\n%z = tensor.relu %y\ncf.return %z");
  expect_like_reference(text, "llvm f32 matmul + relu",
                        with_extremes({random_inputs(text, {{"N", 1}}), random_inputs(text, {{"N", 29}})}),
                        {1e-4, 2e-4});
}

TEST(GeneratedGemm, LeavesLoneRowsToOneDnn) {
  const std::string text = one_op_text("tensor.matmul", {"f32[1, 300]", "f32[300, 300]"});
  EXPECT_THAT(kernel_choices(at_stage(text, Stage::Kernel)), Contains(kFallback + " f32 matmul"));
}

}  // namespace
}  // namespace pirogue::test
