#include <gmock/gmock.h>

#include "tests/support/op_case.h"
#include "tests/support/oracle.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::Contains;

constexpr Tolerance kReorderedSums = {1e-4, 2e-5};

/// Odd sizes, one within a vector and one across several.
std::vector<NamedTensors> two_shapes(const std::string& text) {
  return {random_inputs(text, {{"N", 1}, {"H", 7}, {"W", 5}}, 1),
          random_inputs(text, {{"N", 3}, {"H", 6}, {"W", 19}}, 2)};
}

std::string kernel_for(const std::string& op) {
  const size_t first = op.find('.') + 1;
  return "onednn f32 " + op.substr(first, op.find(' ') - first);
}

struct Layer {
  std::string name, op, input;
  Shape weights;
};

std::vector<Layer> layers() {
  // clang-format off
  return {
    {"Conv", "tensor.conv {strides = [1, 1], pads = [1, 1, 1, 1]}", "f32[N, 3, H, W]", {19, 3, 3, 3}},
    {"Pointwise", "tensor.conv {strides = [1, 1]}", "f32[N, 17, H, W]", {33, 17, 1, 1}},
    {"UnevenPads", "tensor.conv {strides = [2, 1], pads = [0, 2, 1, 0]}", "f32[N, 5, H, W]", {7, 5, 3, 2}},
    {"SamePadding", "tensor.conv {strides = [2, 3], same_padding = true}", "f32[N, 5, H, W]", {7, 5, 3, 4}},
    {"Depthwise", "tensor.conv {strides = [2, 1], pads = [2, 2, 2, 2], groups = 19}", "f32[N, 19, H, W]", {19, 1, 5, 5}},
    {"DepthwiseTwice", "tensor.conv {strides = [1, 1], groups = 3}", "f32[N, 3, H, W]", {6, 1, 3, 3}},
    {"Grouped", "tensor.conv {strides = [1, 1], groups = 3}", "f32[N, 6, H, W]", {15, 2, 3, 3}},
    {"Dilated", "tensor.conv {strides = [1, 1], dilations = [2, 3], pads = [0, 0, 3, 3]}", "f32[N, 5, H, W]", {7, 5, 3, 3}},
    {"ChannelsLast", R"(tensor.conv {strides = [1, 1], layout = "nhwc"})", "f32[N, H, W, 5]", {7, 5, 3, 3}},
    {"Conv1d", "tensor.conv {strides = [2], pads = [1, 0]}", "f32[N, 5, W]", {7, 5, 3}},
    {"Conv3d", "tensor.conv {strides = [1, 2, 1]}", "f32[N, 3, 4, H, W]", {5, 3, 2, 3, 3}},
    {"Transposed", "tensor.conv_transpose {strides = [2, 2]}", "f32[N, 5, H, W]", {5, 19, 2, 2}},
    {"TransposedPadded", "tensor.conv_transpose {strides = [2, 3], pads = [1, 1, 2, 1], output_padding = [1, 1]}", "f32[N, 5, H, W]", {5, 3, 3, 4}},
    {"TransposedGrouped", "tensor.conv_transpose {strides = [2, 1], groups = 2, dilations = [1, 2]}", "f32[N, 6, H, W]", {6, 5, 3, 2}},
    {"Transposed1d", "tensor.conv_transpose {strides = [3]}", "f32[N, 5, W]", {5, 3, 2}},
    {"Transposed3d", "tensor.conv_transpose {strides = [2, 1, 2]}", "f32[N, 3, 2, H, W]", {3, 5, 2, 2, 3}},
    {"Matmul", "tensor.matmul", "f32[N, W, 37]", {37, 67}},
    {"MatmulLeftTransposed", "tensor.matmul {transpose_left = true}", "f32[N, 9, W]", {9, 7}},
    {"MatmulRightTransposed", "tensor.matmul {transpose_right = true}", "f32[W, 9]", {7, 9}},
    {"MatmulBroadcast", "tensor.matmul", "f32[N, 1, W, 9]", {5, 9, 7}},
    {"MatmulByVector", "tensor.matmul", "f32[N, W, 9]", {9}},
    {"MatmulOfVector", "tensor.matmul", "f32[9]", {3, 9, 7}},
  };
  // clang-format on
}

class OneDnnLayer : public testing::TestWithParam<Layer> {};

TEST_P(OneDnnLayer, MatchesReferenceWithConstantWeights) {
  const auto& [name, op, input, weights] = GetParam();
  std::string call = op + " ";
  call.insert(call.find(' '), " %x, %w");
  const std::string text =
      program_text("%x: " + input, constant_line("w", random_tensor(weights, 1)) + "%y = " + call + "\ncf.return %y");
  expect_like_reference(text, kernel_for(op), two_shapes(text), kReorderedSums);
}

TEST_P(OneDnnLayer, MatchesReferenceWithWeightsThatChange) {
  const auto& [name, op, input, weights] = GetParam();
  const std::string text = one_op_text(op, {input, Type::of_shape(DType::F32, weights).str()});
  std::vector<NamedTensors> calls = two_shapes(text);
  calls.push_back({{"a", calls[0].at("a")}, {"b", calls[1].at("b")}});
  expect_like_reference(text, kernel_for(op), calls, kReorderedSums);
}

INSTANTIATE_TEST_SUITE_P(Kernels, OneDnnLayer, testing::ValuesIn(layers()), ByName());

struct SingleOp {
  std::string name, op;
  Strings operands = {"f32[N, 19, H, W]"};
};

std::vector<SingleOp> single_ops() {
  // clang-format off
  return {
    {"MaxPool", R"(tensor.pool {kind = "max", kernel = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]})"},
    {"MaxPoolRoundingUp", R"(tensor.pool {kind = "max", kernel = [2, 2], strides = [2, 2], round_up = true})"},
    {"MeanPool", R"(tensor.pool {kind = "mean", kernel = [3, 2], strides = [2, 1], pads = [1, 1, 0, 1]})"},
    {"MeanPoolRoundingUp", R"(tensor.pool {kind = "mean", kernel = [3, 2], strides = [2, 2], round_up = true})"},
    {"MeanPoolCountingPads", R"(tensor.pool {kind = "mean", kernel = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], count_pads = true})"},
    {"SamePool", R"(tensor.pool {kind = "mean", kernel = [3, 3], strides = [2, 2], same_padding = true})"},
    {"Pool1d", R"(tensor.pool {kind = "max", kernel = [3], strides = [2]})", {"f32[N, 3, W]"}},
    {"Pool3d", R"(tensor.pool {kind = "mean", kernel = [2, 2, 3], strides = [1, 2, 2]})", {"f32[N, 3, 3, H, W]"}},
    {"GlobalMean", R"(tensor.reduce {kind = "mean", axes = [2, 1]})", {"f32[N, H, W, 19]"}},
    {"LeadingMean", R"(tensor.reduce {kind = "mean", axes = [0]})"},
    {"Softmax", "tensor.softmax"},
    {"InnerSoftmax", "tensor.softmax {axis = 1}"},
    {"LayerNorm", "tensor.layer_norm {epsilon = 0.01}", {"f32[N, H, W]", "f32[W]", "f32[W]"}},
    {"Transpose", "tensor.transpose {perm = [2, 0, 3, 1]}"},
  };
  // clang-format on
}

class OneDnnOp : public testing::TestWithParam<SingleOp> {};

TEST_P(OneDnnOp, MatchesReference) {
  const std::string text = one_op_text(GetParam().op, GetParam().operands);
  expect_like_reference(text, kernel_for(GetParam().op), two_shapes(text), kReorderedSums);
}

INSTANTIATE_TEST_SUITE_P(Kernels, OneDnnOp, testing::ValuesIn(single_ops()), ByName());

/// Ops that take %y to %out, and what they add to the kernel's name.
struct Tail {
  std::string name, ops, fused;
};

std::vector<Tail> tails() {
  return {
      {"Bias", "%out = tensor.add %bias, %y", " + add"},
      {"ScalarBias", "%out = tensor.add %y, %high", " + add"},
      {"Residual", "%out = tensor.add %x, %y", " + add"},
      {"Relu", "%out = tensor.relu %y", " + relu"},
      {"Sigmoid", "%out = tensor.sigmoid %y", " + sigmoid"},
      {"Tanh", "%out = tensor.tanh %y", " + tanh"},
      {"Silu", "%out = tensor.silu %y", " + silu"},
      {"Gelu", "%out = tensor.gelu %y", " + gelu"},
      {"GeluByTanh", "%out = tensor.gelu %y {approximate = true}", " + gelu"},
      {"HardSwish", "%out = tensor.hard_swish %y {slope = 0.25, offset = 0.4}", " + hard_swish"},
      {"HardSigmoid", "%out = tensor.hard_sigmoid %y {slope = 0.25, offset = 0.4}", " + hard_sigmoid"},
      {"LeakyRelu", "%out = tensor.prelu %y, %high", " + prelu"},
      {"Clamp", "%out = tensor.clamp %y, %low, %high", " + clamp"},
      {"Everything",
       "%a = tensor.add %y, %bias\n%b = tensor.relu %a\n%c = tensor.mul %b, %low\n%d = tensor.add %c, %high\n"
       "%e = tensor.add %d, %x\n%out = tensor.tanh %e",
       " + add + relu + mul + add + add + tanh"},
      {"NoneForABroadcastResidual", R"(%m = tensor.reduce %x {kind = "max", axes = [1]}
                                       %out = tensor.add %y, %m)",
       ""},
      {"NoneForAResultReadTwice", "%a = tensor.relu %y\n%out = tensor.add %a, %y", ""},
      {"NoneForCrossedBounds", "%out = tensor.clamp %y, %high, %low", ""},
  };
}

/// Puts %x in the layout that it has in the middle of a network.
constexpr const char* kEarlierLayer = "%x = tensor.pool %in {kind = \"max\", kernel = [1, 1], strides = [1, 1]}\n";

class OneDnnTail : public testing::TestWithParam<Tail> {
 protected:
  static void check_after(const std::string& op, const std::string& attributes, const Shape& weights,
                          const Shape& bias) {
    const std::string text = program_text(
        "%in: f32[N, 19, H, 19]",
        kEarlierLayer + constant_line("w", random_tensor(weights, 1)) + constant_line("bias", random_tensor(bias, 2)) +
            constant_line("low", f32({}, {-0.25})) + constant_line("high", f32({}, {1.5})) +
            fmt::format("%y = {} %x, %w {}\n{}\ncf.return %out", op, attributes, GetParam().ops));
    expect_like_reference(text, kernel_for(op) + GetParam().fused, two_shapes(text), kReorderedSums);
  }
};

TEST_P(OneDnnTail, MatchesReferenceAfterEachLayer) {
  check_after("tensor.conv", "{strides = [1, 1]}", {19, 19, 1, 1}, {19, 1, 1});
  check_after("tensor.conv", "{strides = [1, 1], pads = [1, 1, 1, 1], groups = 19}", {19, 1, 3, 3}, {19, 1, 1});
  check_after("tensor.conv_transpose", "{strides = [1, 1], pads = [1, 1, 0, 0]}", {19, 19, 3, 1}, {19, 1, 1});
  check_after("tensor.matmul", "", {19, 19}, {19});
}

INSTANTIATE_TEST_SUITE_P(Kernels, OneDnnTail, testing::ValuesIn(tails()), ByName());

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

TEST(OneDnn, ShapesThatItDeclinesStillRun) {
  const std::pair<std::string, std::vector<Tensor>> rows[] = {
      {"tensor.matmul", {counting({2, 0}), counting({0, 3})}},
      {R"(tensor.pool {kind = "mean", kernel = [3], strides = [1], pads = [1, 1], count_pads = true})",
       {counting({1, 2, 2})}},
  };
  for (const auto& [op, operands] : rows) {
    const std::string text = one_op_text(op, Strings(operands.size(), "f32[*]"));
    const Executable model = compile(text);
    EXPECT_THAT(kernel_choices(model.program()), Contains(kernel_for(op)));
    EXPECT_THAT(model.run(as_operands(operands)), AreCloseTo(compile_plainly(text).run(as_operands(operands))));
  }
}

}  // namespace
}  // namespace pirogue::test
