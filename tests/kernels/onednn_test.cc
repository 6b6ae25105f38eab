#include <gmock/gmock.h>

#include "tests/support/layers.h"
#include "tests/support/op_case.h"
#include "tests/support/oracle.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::Contains;

std::string kernel_for(const std::string& op) { return "onednn f32 " + short_name_in(op); }

class OneDnnLayer : public testing::TestWithParam<Layer> {};

TEST_P(OneDnnLayer, MatchesReferenceWithConstantWeights) { check_with_constant_weights(GetParam(), "onednn"); }
TEST_P(OneDnnLayer, MatchesReferenceWithWeightsThatChange) { check_with_weights_that_change(GetParam(), "onednn"); }

INSTANTIATE_TEST_SUITE_P(Kernels, OneDnnLayer, testing::ValuesIn(layers()), ByName());

class OneDnnPool : public testing::TestWithParam<SingleOp> {};

TEST_P(OneDnnPool, MatchesReference) {
  const std::string text = one_op_text(GetParam().op, GetParam().operands);
  expect_like_reference(text, kernel_for(GetParam().op), with_extremes(two_shapes(text)), kReorderedSums);
}

INSTANTIATE_TEST_SUITE_P(Kernels, OneDnnPool, testing::ValuesIn(poolings()), ByName());

std::vector<EpilogueCase> epilogues() {
  return {
      {"Bias", "%out = tensor.add %bias, %y", " + add"},
      {"ScalarBias", "%out = tensor.add %y, %high", " + add"},
      {"Residual", "%out = tensor.add %x, %y", " + add"},
      {"Relu", "%out = tensor.relu %y", ""},
      {"Sigmoid", "%out = tensor.sigmoid %y", ""},
      {"Tanh", "%out = tensor.tanh %y", " + tanh"},
      {"Silu", "%out = tensor.silu %y", " + silu"},
      {"Gelu", "%out = tensor.gelu %y", ""},
      {"GeluByTanh", "%out = tensor.gelu %y {approximate = true}", " + gelu"},
      {"HardSwish", "%out = tensor.hard_swish %y {slope = 0.25, offset = 0.4}", " + hard_swish"},
      {"HardSigmoid", "%out = tensor.hard_sigmoid %y {slope = 0.25, offset = 0.4}", ""},
      {"LeakyRelu", "%out = tensor.prelu %y, %high", " + prelu"},
      {"Clamp", "%out = tensor.clamp %y, %low, %high", ""},
      {"Everything",
       "%a = tensor.add %y, %bias\n%b = tensor.prelu %a, %high\n%c = tensor.mul %b, %low\n%d = tensor.add %c, %high\n"
       "%e = tensor.add %d, %x\n%out = tensor.tanh %e",
       " + add + prelu + mul + add + add + tanh"},
      {"NoneForABroadcastResidual", R"(%m = tensor.reduce %x {kind = "max", axes = [1]}
                                       %out = tensor.add %y, %m)",
       ""},
      {"NoneForAResultReadTwice", "%a = tensor.tanh %y\n%out = tensor.add %a, %y", ""},
      {"NoneForASlopeOfZero", "%zero = tensor.sub %high, %high\n%out = tensor.prelu %y, %zero", ""},
  };
}

/// Puts %x in the layout that it has in the middle of a network.
constexpr const char* kEarlierLayer = "%x = tensor.pool %in {kind = \"max\", kernel = [1, 1], strides = [1, 1]}\n";

class OneDnnEpilogue : public testing::TestWithParam<EpilogueCase> {
 protected:
  static void check_after(const std::string& op, const std::string& attributes, const Shape& weights,
                          const Shape& bias) {
    const std::string text = program_text(
        "%in: f32[N, 19, H, 19]",
        kEarlierLayer + constant_line("w", random_tensor(weights, 1)) + constant_line("bias", random_tensor(bias, 2)) +
            constant_line("low", f32({}, {-0.25})) + constant_line("high", f32({}, {1.5})) +
            fmt::format("%y = {} %x, %w {}\n{}\ncf.return %out", op, attributes, GetParam().ops));
    expect_like_reference(text, kernel_for(op) + GetParam().fused, with_extremes(two_shapes(text)), kReorderedSums);
  }
};

TEST_P(OneDnnEpilogue, MatchesReferenceAfterEachLayer) {
  check_after("tensor.conv", "{strides = [1, 1]}", {19, 19, 1, 1}, {19, 1, 1});
  check_after("tensor.conv", "{strides = [1, 1], pads = [1, 1, 1, 1], groups = 19}", {19, 1, 3, 3}, {19, 1, 1});
  check_after("tensor.conv_transpose", "{strides = [1, 1], pads = [1, 1, 0, 0]}", {19, 19, 3, 1}, {19, 1, 1});
  check_after("tensor.matmul", "", {19, 19}, {19});
}

INSTANTIATE_TEST_SUITE_P(Kernels, OneDnnEpilogue, testing::ValuesIn(epilogues()), ByName());

TEST(OneDnn, RowTilesCoverAnyNumberOfRows) {
  for (const auto& [depth, columns] : {std::pair{5, 19}, std::pair{150, 161}}) {
    const std::string weights = constant_line("w", random_tensor({columns, depth}, 1));
    const std::string text = program_text(fmt::format("%x: f32[N, {}], %r: f32[N, {}]", depth, columns), weights + R"(
      %y = tensor.matmul %x, %w {transpose_right = true}
      %out = tensor.add %y, %r
      cf.return %out)");
    std::vector<NamedTensors> calls;
    for (const int64_t rows : {191, 1, 18, 19, 167, depth == 5 ? 5003 : 55}) {
      calls.push_back(random_inputs(text, {{"N", rows}}));
    }
    expect_like_reference(text, "onednn f32 matmul + add", calls, kReorderedSums);
  }
}

TEST(OneDnn, FusesAResidualThatArrivesChannelsFirst) {
  const std::string text = program_text("%x: f32[N, 5, H, W], %w: f32[5, 5, 1, 1]", R"(
    %y = tensor.conv %x, %w {strides = [1, 1]}
    %out = tensor.add %y, %x
    cf.return %out)");
  expect_like_reference(text, "onednn f32 conv + add", two_shapes(text), kReorderedSums);
}

TEST(OneDnn, ALongConvolutionInBandsMatchesAGeneratedOne) {
  const auto text = [](const std::string& layer) {
    return program_text("%x: f32[N, H, 96, 64]",
                        constant_line("w", random_tensor({64, 64, 5, 5}, 1)) + layer + "\ncf.return %out");
  };
  for (const char* layer :
       {R"(%y = tensor.conv %x, %w {strides = [1, 1], pads = [2, 2, 2, 2], layout = "nhwc"}
                               %out = tensor.add %y, %x)",
        R"(%out = tensor.conv %x, %w {strides = [2, 1], dilations = [2, 1], pads = [1, 5, 2, 2], layout = "nhwc"})"}) {
    const Executable in_bands = compile(text(layer), {"onednn"}), whole = compile(text(layer), {"llvm"});
    for (const auto& [images, lines] : {std::pair{1, 1801}, {10, 99}}) {
      const NamedTensors inputs = random_inputs(text(layer), {{"N", images}, {"H", lines}});
      const Tensor found = in_bands.run(inputs)[0], wanted = whole.run(inputs)[0];
      const auto *a = reinterpret_cast<const float*>(found.data()), *b = reinterpret_cast<const float*>(wanted.data());
      EXPECT_TRUE(std::equal(a, a + found.size(), b, [](float x, float y) { return std::abs(x - y) < 1e-3; }));
    }
  }
}

TEST(OneDnn, ShapesThatItDeclinesStillRun) {
  const std::pair<std::string, std::vector<Tensor>> rows[] = {
      {"tensor.matmul", {counting({2, 0}), counting({0, 3})}},
      {R"(tensor.pool {kind = "mean", kernel = [3], strides = [1], pads = [1, 1], count_pads = true})",
       {counting({1, 2, 2})}},
  };
  for (const auto& [op, operands] : rows) {
    const std::string text = one_op_text(op, Strings(operands.size(), "f32[*]"));
    const Executable model = compile(text, {"onednn"});
    EXPECT_THAT(kernel_choices(model.program()), Contains(kernel_for(op)));
    EXPECT_THAT(model.run(as_operands(operands)), AreCloseTo(compile_plainly(text).run(as_operands(operands))));
  }
}

}  // namespace
}  // namespace pirogue::test
