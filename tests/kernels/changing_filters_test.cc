// The generated kernels for convolutions whose filters change, and for their gradients.

#include <gmock/gmock.h>

#include "tests/support/layer_gradients.h"
#include "tests/support/op_case.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::Contains;

// clang-format off
const std::vector<Layer> kLayers = {
  {"Depthwise", "tensor.conv {strides = [1, 1], pads = [1, 1, 1, 1], groups = 19}", "f32[N, 19, H, W]", {19, 1, 3, 3}},
  {"Strided", "tensor.conv {strides = [2, 2], pads = [2, 2, 2, 2], groups = 40}", "f32[N, 40, H, W]", {40, 1, 5, 5}},
  {"FewChannels", "tensor.conv {strides = [3, 2], pads = [0, 1, 1, 0], groups = 3}", "f32[N, 3, H, W]", {3, 1, 4, 3}},
  {"PaddedPastItsWindow", "tensor.conv {strides = [2, 2], pads = [3, 1, 4, 2], groups = 16}", "f32[N, 16, H, W]", {16, 1, 2, 2}},
  {"SamePadding", "tensor.conv {strides = [2, 2], same_padding = true, groups = 17}", "f32[N, 17, H, W]", {17, 1, 3, 3}},
  {"PixelsLeftOver", "tensor.conv {strides = [2, 2], groups = 8}", "f32[N, 8, 8, 18]", {8, 1, 3, 3}},
  {"SmallerThanItsWindow", "tensor.conv {strides = [2, 2], pads = [5, 5, 5, 5], groups = 33}", "f32[37, 33, 1, 2]", {33, 1, 11, 11}},
  {"OneTap", "tensor.conv {strides = [1, 1], groups = 5}", "f32[N, 5, H, W]", {5, 1, 1, 1}},
  {"Tall", "tensor.conv {strides = [1, 1], pads = [1, 1, 1, 1], groups = 18}", "f32[2, 18, 71, 9]", {18, 1, 3, 3}},
  {"LongLine", "tensor.conv {strides = [1], pads = [3, 0], groups = 20}", "f32[2, 20, 531]", {20, 1, 4}},
  {"Pointwise", "tensor.conv {strides = [1, 1]}", "f32[N, 17, 7, 9]", {33, 17, 1, 1}},
  {"PointwiseOnOnePixel", "tensor.conv {strides = [1, 1]}", "f32[N, 72, 1, 1]", {24, 72, 1, 1}},
  {"PointwiseOnALine", "tensor.conv {strides = [1]}", "f32[5, 3, 120]", {50, 3, 1}},
};
// clang-format on

class GeneratedChangingFilter : public testing::TestWithParam<Layer> {};

TEST_P(GeneratedChangingFilter, ConvolvesAsReference) { check_with_weights_that_change(GetParam(), "llvm"); }

TEST_P(GeneratedChangingFilter, HasTheGradientsOfReference) {
  check_convolution_gradients(GetParam(), "llvm", DType::F32);
  check_gradient_by_constant_filter(GetParam(), "llvm");
}

INSTANTIATE_TEST_SUITE_P(Kernels, GeneratedChangingFilter, testing::ValuesIn(kLayers), ByName());

/// A depthwise convolution and both its gradients.
std::string depthwise_text() {
  const std::string window = R"({strides = [2, 2], pads = [2, 2, 2, 2], groups = 19, layout = "nhwc"})";
  return program_text("%x: f32[N, 5, 7, 19], %w: f32[19, 1, 5, 5], %dy: f32[N, 3, 4, 19]",
                      constant_line("pixels", i64({2}, {5, 7})) + constant_line("taps", i64({2}, {5, 5})) +
                          fmt::format(R"(
    %y = tensor.conv %x, %w {0}
    %dx = tensor.conv_input_gradient %dy, %w, %pixels {0}
    %dw = tensor.conv_filter_gradient %dy, %x, %taps {0}
    cf.return %y, %dx, %dw)",
                                      window));
}

TEST(GeneratedChangingFilters, KeepWhatIsNotFiniteOutOfThePadding) {
  const std::string text = depthwise_text();
  std::vector<NamedTensors> calls;
  for (const char* name : {"x", "w", "dy"}) {
    for (const double extreme : Floats{NAN, INFINITY}) {
      Tensor& tensor = calls.emplace_back(random_inputs(text, {{"N", 2}})).at(name);
      Floats elements = tensor.floats();
      elements.front() = elements.back() = extreme;
      tensor = Tensor::of_floats(DType::F32, tensor.shape(), elements);
    }
  }
  for (const char* op : {"conv", "conv_input_gradient", "conv_filter_gradient"}) {
    expect_like_reference(text, fmt::format("llvm f32 {}", op), calls, kReorderedSums);
  }
}

TEST(GeneratedChangingFilters, TakeAnEmptyBatch) {
  const std::string text = depthwise_text();
  const NamedTensors inputs = random_inputs(text, {{"N", 0}});
  EXPECT_THAT(run_text(text, inputs), AreCloseTo(compile_plainly(text).run(inputs), kExact));
}

TEST(GeneratedChangingFilters, SumALargeBatchAlikeOnAnyThreads) {
  const std::string text = depthwise_text();
  const NamedTensors inputs = random_inputs(text, {{"N", 300}});
  const std::vector<Tensor> alone = run_text(text, inputs, {"llvm"}, {.threads = 1});
  EXPECT_THAT(alone, AreCloseTo(compile_plainly(text).run(inputs), Tolerance{1e-4, 1e-4}));
  EXPECT_THAT(run_text(text, inputs, {"llvm"}, {.threads = 3}), AreCloseTo(alone, kExact));
}

TEST(GeneratedChangingFilters, ReadTheBiasOfAPointwiseLayerAnewOnEachCall) {
  const std::string text = program_text("%x: f32[N, 3, 5, 21], %w: f32[37, 21, 1, 1], %bias: f32[37]", R"(
    %sums = tensor.conv %x, %w {strides = [1, 1], layout = "nhwc"}
    %biased = tensor.add %sums, %bias
    %y = tensor.relu %biased
    cf.return %y)");
  expect_like_reference(text, "llvm f32 conv + add + relu",
                        {random_inputs(text, {{"N", 2}}, 1), random_inputs(text, {{"N", 2}}, 2)}, kReorderedSums);
}

TEST(GeneratedChangingFilters, LeaveAStrideLongerThanTheWindowToOnednn) {
  const std::string text =
      one_op_text("tensor.conv {strides = [2, 2], groups = 8}", {"f32[N, 8, H, W]", "f32[8, 1, 1, 3]"});
  EXPECT_THAT(kernel_choices(at_stage(text, Stage::Kernel)), Contains("onednn f32 conv"));
}

}  // namespace
}  // namespace pirogue::test
