#include <gmock/gmock.h>

#include "support/threads.h"
#include "tests/support/layer_gradients.h"
#include "tests/support/op_case.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

constexpr std::array kFloats = {DType::F32, DType::BF16, DType::F16};

class BackwardConvolution : public testing::TestWithParam<Layer> {};

TEST_P(BackwardConvolution, MatchesReferenceInEachFloatType) {
  for (const DType dtype : kFloats) check_convolution_gradients(GetParam(), "onednn", dtype);
}

TEST_P(BackwardConvolution, MatchesReferenceWithAConstantFilter) {
  check_gradient_by_constant_filter(GetParam(), "onednn");
}

INSTANTIATE_TEST_SUITE_P(Kernels, BackwardConvolution, testing::ValuesIn(convolutions()), ByName());

class BackwardPooling : public testing::TestWithParam<SingleOp> {};

TEST_P(BackwardPooling, MatchesReferenceInEachFloatType) {
  for (const DType dtype : kFloats) check_pooling_gradient(GetParam(), "onednn", dtype);
}

INSTANTIATE_TEST_SUITE_P(Kernels, BackwardPooling, testing::ValuesIn(poolings()), ByName());

TEST(BackwardKernels, FollowFiltersThatChangeAndResumeBitForBit) { check_descent(kCpuBackends); }

TEST(BackwardKernels, ServeCallersInsideAndOutsideAParallelRegion) {
  const std::string text = descent_text();
  const NamedTensors inputs = random_inputs(text, {{"N", 40}});
  const Executable model = compile(text, kCpuBackends, {.threads = 3}), plain = compile_plainly(text);
  const ThreadLimit limit(2);
  for (int turn = 0; turn < 2; ++turn) {
    model.run(inputs);
    parallel_for(2, 1, [&](int64_t /*begin*/, int64_t /*end*/) { model.run(inputs); });
    for (int step = 0; step < 3; ++step) plain.run(inputs);
  }
  for (const auto& [name, value] : model.state()) EXPECT_THAT(value, IsCloseTo(plain.state().at(name), kReorderedSums));
}

TEST(BackwardKernels, TakeEveryLayerOfATrainingStep) {
  const Strings choices = kernel_choices(at_stage(descent_text(), Stage::Kernel));
  EXPECT_THAT(choices,
              testing::IsSupersetOf({"onednn f32 conv", "onednn f32 conv_transpose", "onednn f32 conv_input_gradient",
                                     "onednn f32 conv_filter_gradient", "onednn f32 pool_gradient"}));
  EXPECT_THAT(choices, testing::Each(testing::Not(testing::StartsWith("reference"))));
}

TEST(BackwardKernels, GiveAFilterZerosForAnEmptyBatch) {
  const std::string text =
      program_text("%dy: f32[N, 2, 3], %x: f32[N, 1, 4]", constant_line("sizes", i64({1}, {2})) + R"(
    %out = tensor.conv_filter_gradient %dy, %x, %sizes {strides = [1]}
    cf.return %out)");
  EXPECT_THAT(run_text(text, random_inputs(text, {{"N", 0}})), AreCloseTo({f32({2, 1, 2}, Floats(4, 0))}, kExact));
}

}  // namespace
}  // namespace pirogue::test
