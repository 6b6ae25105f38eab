#include <gmock/gmock.h>

#include "tests/support/matchers.h"
#include "tests/support/op_case.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

std::vector<OpCase> cases() {
  const Tensor m = counting({2, 3}), image = counting({1, 1, 3, 3}), signs = f32({4}, {-4, -1, 1, 8});
  const Tensor ones = f32({1, 1, 2, 2}, {1, 1, 1, 1});
  // clang-format off
  return {
    {"AddAtAxis", "paddle.elementwise_add {axis = 0}", {m, f32({2}, {10, 20})}, {f32({2, 3}, {11, 12, 13, 24, 25, 26})}},
    {"AddWithTrailingOnes", "paddle.elementwise_add {axis = 1}", {m, counting({3, 1})}, {f32({2, 3}, {2, 4, 6, 5, 7, 9})}},
    {"SubFromLowerRank", "paddle.elementwise_sub {axis = 0}", {counting({2}), m}, {f32({2, 3}, {0, -1, -2, -2, -3, -4})}},
    {"FloorDiv", "paddle.elementwise_floordiv", {i64({2}, {-7, 7}), i64({}, {2})}, {i64({2}, {-4, 3})}},
    {"Mod", "paddle.elementwise_mod", {i32({2}, {-7, 7}), i32({2}, {3, -3})}, {i32({2}, {2, -2})}},
    {"GreaterEqual", "paddle.greater_equal", {signs, f32({}, {1})}, {bools({4}, {0, 0, 1, 1})}},
    {"LogicalAnd", "paddle.logical_and", {f32({2}, {0, 2}), f32({2}, {3, 3})}, {bools({2}, {0, 1})}},
    {"Scale", "paddle.scale {scale = 2, bias = 1}", {signs}, {f32({4}, {-7, -1, 3, 17})}},
    {"BiasBeforeScale", "paddle.scale {scale = 2, bias = 1, bias_after_scale = false}", {signs}, {f32({4}, {-6, 0, 4, 18})}},
    {"ScaleTensorWins", "paddle.scale {scale = 2}", {signs, f32({1}, {3})}, {f32({4}, {-12, -3, 3, 24})}},
    {"Sum", R"(paddle.sum {slots = ["X", "X", "X"]})", {signs, signs, signs}, {f32({4}, {-12, -3, 3, 24})}},
    {"Cast", "paddle.cast {out_dtype = 2}", {f32({2}, {-1.7, 1.7})}, {i32({2}, {-1, 1})}},
    {"Relu6", "paddle.relu6", {signs}, {f32({4}, {0, 0, 1, 6})}},
    {"HardSwish", "paddle.hard_swish", {signs}, {f32({4}, {0, -1. / 3, 2. / 3, 8})}},
    {"HardSigmoid", "paddle.hard_sigmoid", {signs}, {f32({4}, {0, 0.3, 0.7, 1})}},
    {"LeakyRelu", "paddle.leaky_relu", {signs}, {f32({4}, {-0.08, -0.02, 1, 8})}},
    {"ChannelPrelu", R"(paddle.prelu {mode = "channel"})", {signs.reshaped({1, 4, 1}), counting({4})}, {f32({1, 4, 1}, {-4, -2, 1, 8})}},
    {"Clip", "paddle.clip {min = -2}", {signs}, {f32({4}, {-2, -1, 1, 8})}},
    {"Rsqrt", "paddle.rsqrt", {f32({1}, {16})}, {f32({1}, {0.25})}},
    {"DropoutScalesAtInference", "paddle.dropout {is_test = true, dropout_prob = 0.25}", {signs}, {f32({4}, {-3, -0.75, 0.75, 6})}},
    {"FillLargeInteger", R"(paddle.fill_constant {shape = [1], dtype = 3, str_value = "9007199254740993"})", {}, {i64({1}, {9007199254740993})}},
    {"FillBatchLike", "paddle.fill_constant_batch_size_like {shape = [-1, 1], value = 7}", {m}, {f32({2, 1}, {7, 7})}},
    {"AssignValue", "paddle.assign_value {shape = [2], dtype = 2, int32_values = [4, 5]}", {}, {i32({2}, {4, 5})}},
    {"Shape", "paddle.shape", {m}, {i32({2}, {2, 3})}},
    {"MatmulAlpha", "paddle.matmul {transpose_Y = true, alpha = 0.5}", {m, m}, {f32({2, 2}, {7, 16, 16, 38.5})}},
    {"MulFlattens", "paddle.mul", {m.reshaped({2, 1, 3}), counting({3, 1})}, {f32({2, 1}, {14, 32})}},
    {"BatchNorm", "paddle.batch_norm {is_test = true, epsilon = 1}",
     {m.reshaped({1, 2, 3}), f32({2}, {2, 6}), f32({2}, {0, 1}), f32({2}, {1, 5}), f32({2}, {3, 8})}, {f32({1, 2, 3}, {0, 1, 2, -1, 1, 3})}},
    {"LayerNormOverTwoAxes", "paddle.layer_norm {epsilon = 0}", {f32({1, 2, 2}, {1, 1, 5, 5})}, {f32({1, 2, 2}, {-1, -1, 1, 1})}},
    {"ReduceAllOverridesDim", "paddle.reduce_sum {dim = [0], reduce_all = true}", {m}, {f32({}, {21})}},
    {"ReduceKeepsDim", "paddle.reduce_mean {dim = [-1], keep_dim = true}", {m}, {f32({2, 1}, {2, 5})}},
    {"SumOfBoolsCounts", "paddle.reduce_sum", {bools({3}, {1, 0, 1})}, {i64({}, {2})}},
    {"OldScalarIsAVector", "paddle.mean {scalar_as_vector = true}", {m}, {f32({1}, {3.5})}},
    {"ArgMax", "paddle.arg_max {axis = 1}", {f32({2, 2}, {1, 3, 4, 2})}, {i64({2}, {1, 0})}},
    {"LogSoftmax", "paddle.log_softmax", {f32({2}, {500, 500})}, {f32({2}, {-0.6931472, -0.6931472})}},
    {"ReshapeCopiesZero", "paddle.reshape2 {shape = [0, 1, -1]}", {m}, {counting({2, 1, 3})}},
    {"ReshapeByList", R"(paddle.reshape2 {slots = ["X", "ShapeTensor", "ShapeTensor"], shape = [6]})", {m, i32({1}, {3}), i32({}, {-1})}, {counting({3, 2})}},
    {"FlattenAtZero", "paddle.flatten2 {axis = 0}", {m}, {counting({1, 6})}},
    {"SqueezeSkipsOtherSizes", "paddle.squeeze2 {axes = [0, 2]}", {image}, {counting({1, 3, 3})}},
    {"UnsqueezeInTurn", "paddle.unsqueeze2 {axes = [0, 0]}", {m}, {counting({1, 1, 2, 3})}},
    {"ConcatOnAxisTensor", R"(paddle.concat {slots = ["X", "X", "AxisTensor"]})", {counting({1, 2}), counting({1, 2}), i32({1}, {-1})}, {f32({1, 4}, {1, 2, 1, 2})}},
    {"Stack", R"(paddle.stack {slots = ["X", "X"], axis = 1})", {counting({2}), f32({2}, {8, 9})}, {f32({2, 2}, {1, 8, 2, 9})}},
    {"SplitSections", "paddle.split {axis = 1, sections = [1, -1]}", {m}, {f32({2, 1}, {1, 4}), f32({2, 2}, {2, 3, 5, 6})}},
    {"Unstack", "paddle.unstack {result_count = 2}", {m}, {counting({3}), f32({3}, {4, 5, 6})}},
    {"Expand", "paddle.expand_v2 {shape = [2, -1]}", {counting({2})}, {f32({2, 2}, {1, 2, 1, 2})}},
    {"Tile", "paddle.tile {repeat_times = [2]}", {counting({2, 2})}, {f32({2, 4}, {1, 2, 1, 2, 3, 4, 3, 4})}},
    {"SliceDecreases", "paddle.slice {axes = [0, 1], starts = [-1, 1], ends = [9, 9], decrease_axis = [0]}", {m}, {f32({2}, {5, 6})}},
    {"StridedSlice", "paddle.strided_slice {axes = [1], starts = [0], ends = [3], strides = [2]}", {m}, {f32({2, 2}, {1, 3, 4, 6})}},
    {"SetValue", "paddle.set_value {axes = [1], starts = [1], ends = [2], steps = [1], shape = [1], fp32_values = [9]}", {m}, {f32({2, 3}, {1, 9, 3, 4, 9, 6})}},
    {"LookupWithPadding", "paddle.lookup_table {padding_idx = 0}", {m, i64({2, 1}, {1, 0})}, {f32({2, 3}, {4, 5, 6, 0, 0, 0})}},
    {"OneHot", "paddle.one_hot_v2 {depth = 3}", {i64({1}, {2})}, {f32({1, 3}, {0, 0, 1})}},
    {"SamePadsAfter", R"(paddle.conv2d {strides = [2, 2], dilations = [2, 2], padding_algorithm = "SAME"})", {image, ones}, {f32({1, 1, 2, 2}, {12, 9, 15, 9})}},
    {"ConvWithFourPads", "paddle.conv2d {strides = [2, 2], paddings = [1, 0, 0, 0]}", {image, ones}, {f32({1, 1, 2, 1}, {3, 24})}},
    {"ConvTranspose", "paddle.conv2d_transpose", {counting({1, 1, 1, 2}), ones}, {f32({1, 1, 2, 3}, {1, 3, 2, 1, 3, 2})}},
    {"GlobalPool", R"(paddle.pool2d {pooling_type = "avg", global_pooling = true})", {image}, {f32({1, 1, 1, 1}, {5})}},
    {"CeilPool", R"(paddle.pool2d {pooling_type = "max", ksize = [2, 2], strides = [2, 2], ceil_mode = true})", {image}, {f32({1, 1, 2, 2}, {5, 6, 8, 9})}},
    {"AdaptivePool", R"(paddle.pool2d {pooling_type = "avg", ksize = [2, 1], adaptive = true})", {image}, {f32({1, 1, 2, 1}, {3.5, 6.5})}},
    {"NearestInterp", "paddle.nearest_interp_v2 {scale = [1, 2], align_corners = false}", {counting({1, 1, 1, 2})}, {f32({1, 1, 1, 4}, {1, 1, 2, 2})}},
  };
  // clang-format on
}

class PaddleOp : public testing::TestWithParam<OpCase> {};

TEST_P(PaddleOp, GivesTheKnownAnswer) {
  const OpCase& row = GetParam();
  EXPECT_THAT(compile_plainly(row.text()).run(as_operands(row.operands)), AreCloseTo(row.results));
  EXPECT_THAT(run_text(row.text(), as_operands(row.operands)), AreCloseTo(row.results));
}

INSTANTIATE_TEST_SUITE_P(Lowering, PaddleOp, testing::ValuesIn(cases()), ByName());

TEST(Lowering, RefusesAttributesWithNoSureMeaning) {
  EXPECT_THAT([] { parse_text(one_op_text("paddle.relu6 {threshold = 5}", {"f32[2]"})); },
              FailsWith("threshold = 5.0 is not supported"));
  EXPECT_THAT([] { parse_text(one_op_text("paddle.dropout", {"f32[2]"})); }, FailsWith("is_test = false"));
}

TEST(Lowering, WidensHalvesButNotIntegers) {
  for (const char* op :
       {"paddle.log_softmax", "paddle.logsumexp", "paddle.frobenius_norm", "paddle.p_norm", "paddle.norm {axis = 0}"}) {
    EXPECT_THAT([&] { parse_text(one_op_text(op, {"i32[2]"})); }, FailsWith("does not take i32")) << op;
  }
  constexpr int64_t kBeyondF32 = (1 << 24) + 1;
  const Executable dot = compile(one_op_text("paddle.dot", {"i64[1]", "i64[1]"}));
  EXPECT_THAT(dot.run(as_operands({i64({1}, {kBeyondF32}), i64({1}, {1})})),
              AreCloseTo({i64({}, {kBeyondF32})}, kExact));
}

TEST(Lowering, IntegerDivisionByZeroIsAnError) {
  const Executable model = compile(one_op_text("paddle.elementwise_floordiv", {"i64[]", "i64[]"}));
  EXPECT_THAT([&] { model.run(as_operands({i64({}, {1}), i64({}, {0})})); }, FailsWith("integer division by zero"));
}

}  // namespace
}  // namespace pirogue::test
