#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/matchers.h"
#include "tests/support/op_case.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::ElementsAre;
using testing::StartsWith;

std::vector<OpCase> cases() {
  const Tensor m = counting({2, 3}), line = counting({1, 1, 5}), signs = f32({3}, {-1, 0, 2});
  const Tensor left = i32({4}, {7, -7, 7, INT32_MIN}), right = i32({4}, {2, 2, 0, -1});
  const auto f16 = [](const Shape& shape, const Floats& values) {
    return Tensor::of_floats(DType::F16, shape, values);
  };
  // clang-format off
  return {
    {"AddBroadcastsBothWays", "tensor.add", {counting({2, 1}), f32({2}, {10, 20})}, {f32({2, 2}, {11, 21, 12, 22})}},
    {"MaxOfNothing", R"(tensor.reduce {kind = "max", axes = [1]})", {counting({2, 0})}, {f32({2, 1}, {-INFINITY, -INFINITY})}},
    {"MaxOfNoIntegers", R"(tensor.reduce {kind = "max"})", {i32({0}, {})}, {i32({1}, {INT32_MIN})}},
    {"MinOfNoIntegers", R"(tensor.reduce {kind = "min"})", {i64({0}, {})}, {i64({1}, {INT64_MAX})}},
    {"MaxPoolPassesOnNan", R"(tensor.pool {kind = "max", kernel = [2], strides = [1]})", {f32({1, 1, 4}, {1, NAN, 3, 2})}, {f32({1, 1, 3}, {NAN, NAN, 3})}},
    {"MaxPoolGradientGoesToNan", R"(tensor.pool_gradient {kind = "max", kernel = [2], strides = [1]})", {counting({1, 1, 3}), f32({1, 1, 4}, {1, NAN, 3, 2})}, {f32({1, 1, 4}, {0, 3, 3, 0})}},
    {"InterpolationKeepsAnUnchangedAxisApart", R"(tensor.interpolate {axes = [0, 1], kind = "linear", align = "starts"})", {f32({2, 2}, {1, 3, NAN, INFINITY}), i64({2}, {2, 4})}, {f32({2, 4}, {1, 2, 3, 3, NAN, NAN, INFINITY, INFINITY})}},
    {"AddWraps", "tensor.add", {i32({}, {INT32_MAX}), i32({}, {1})}, {i32({}, {INT32_MIN})}},
    {"AddKeepsEveryBit", "tensor.add", {i64({}, {INT64_MAX - 1}), i64({}, {1})}, {i64({}, {INT64_MAX})}},
    {"AddRoundsHalves", "tensor.add", {f16({2}, {2048, 2050}), f16({}, {1})}, {f16({2}, {2048, 2052})}},
    {"AddOfNothing", "tensor.add", {counting({0, 3}), signs}, {counting({0, 3})}},
    {"DivTruncates", "tensor.div", {left, right}, {i32({4}, {3, -3, 0, INT32_MIN})}},
    {"FloorDivRoundsDown", "tensor.floor_div", {left, right}, {i32({4}, {3, -4, 0, INT32_MIN})}},
    {"ModTakesTheDivisorsSign", "tensor.mod", {f32({2}, {-1, 1}), f32({2}, {3, -3})}, {f32({2}, {2, -2})}},
    {"MaxKeepsNan", "tensor.max", {f32({3}, {NAN, 1, 1}), f32({3}, {1, NAN, 2})}, {f32({3}, {NAN, NAN, 2})}},
    {"Pow", "tensor.pow", {i32({2}, {-2, 3}), i32({}, {3})}, {i32({2}, {-8, 27})}},
    {"Sigmoid", "tensor.sigmoid", {signs}, {f32({3}, {0.2689414, 0.5, 0.8807971})}},
    {"Silu", "tensor.silu", {signs}, {f32({3}, {-0.2689414, 0, 1.7615942})}},
    {"Gelu", "tensor.gelu", {signs}, {f32({3}, {-0.1586553, 0, 1.9544997})}},
    {"GeluByTanh", "tensor.gelu {approximate = true}", {signs}, {f32({3}, {-0.1588080, 0, 1.9545977})}},
    {"CastToBool", "tensor.cast {to = bool}", {f32({3}, {0, 0.25, NAN})}, {bools({3}, {0, 1, 1})}},
    {"Select", "tensor.select", {bools({2, 1}, {1, 0}), m, signs}, {f32({2, 3}, {1, 2, 3, -1, 0, 2})}},
    {"Transpose", "tensor.transpose {perm = [2, 0, 1]}", {counting({2, 1, 3})}, {f32({3, 2, 1}, {1, 4, 2, 5, 3, 6})}},
    {"Broadcast", "tensor.broadcast", {counting({2, 1}), i64({2}, {1, 2})}, {f32({2, 2}, {1, 1, 2, 2})}},
    {"Concat", "tensor.concat {axis = 1}", {counting({2, 1}), counting({2, 0}), m}, {f32({2, 4}, {1, 1, 2, 3, 2, 4, 5, 6})}},
    {"Split", "tensor.split {axis = 1, count = 2}", {m, i64({2}, {-1, 1})}, {f32({2, 2}, {1, 2, 4, 5}), f32({2, 1}, {3, 6})}},
    {"SliceBackwards", "tensor.slice {axes = [-1], steps = [-2]}", {line, i64({1}, {99}), i64({1}, {-99})}, {f32({1, 1, 3}, {5, 3, 1})}},
    {"SliceOfNothing", "tensor.slice {axes = [0], steps = [1]}", {m, i64({1}, {2}), i64({1}, {1})}, {counting({0, 3})}},
    {"UpdateSlice", "tensor.update_slice {axes = [1], steps = [2]}", {m, f32({}, {0}), i64({1}, {0}), i64({1}, {3})}, {f32({2, 3}, {0, 2, 0, 0, 5, 0})}},
    {"UpdateIndexed", "tensor.update_slice {axes = [0], steps = [1], indexed = [0]}", {m, signs, i64({1}, {-1}), i64({1}, {0})}, {f32({2, 3}, {1, 2, 3, -1, 0, 2})}},
    {"Gather", "tensor.gather {axis = 1}", {m, i32({2}, {-1, 0})}, {f32({2, 2}, {3, 1, 6, 4})}},
    {"LenientOneHot", "tensor.one_hot {lenient = true}", {i64({2}, {1, 5}), i64({1}, {2})}, {f32({2, 2}, {0, 1, 0, 0})}},
    {"Resize", "tensor.resize {axes = [0]}", {counting({2}), i64({1}, {5})}, {f32({5}, {1, 1, 1, 2, 2})}},
    {"ResizeToCorners", "tensor.resize {axes = [0], align_corners = true}", {counting({5}), i64({1}, {3})}, {f32({3}, {1, 3, 5})}},
    {"SumOverSeparateAxes", R"(tensor.reduce {kind = "sum", axes = [0, 2]})", {counting({2, 2, 2})}, {f32({1, 2, 1}, {14, 22})}},
    {"SumOfNothing", R"(tensor.reduce {kind = "sum", axes = [0]})", {counting({0, 2})}, {f32({1, 2}, {0, 0})}},
    {"Product", R"(tensor.reduce {kind = "prod"})", {m}, {f32({1, 1}, {720})}},
    {"LargestOfNegatives", R"(tensor.reduce {kind = "max"})", {i32({2}, {-5, -3})}, {i32({1}, {-3})}},
    {"All", R"(tensor.reduce {kind = "min", axes = [1]})", {bools({2, 2}, {1, 1, 1, 0})}, {bools({2, 1}, {1, 0})}},
    {"FirstOfEqualExtremes", R"(tensor.arg_reduce {kind = "min", axis = 0})", {f32({3}, {2, 1, 1})}, {i64({1}, {1})}},
    {"SoftmaxOfLargeValues", "tensor.softmax {axis = 0}", {f32({2, 2}, {1000, 0, 1001, 0})}, {f32({2, 2}, {0.2689414, 0.5, 0.7310586, 0.5})}},
    {"LayerNorm", "tensor.layer_norm {epsilon = 7}", {f32({2}, {1, 7}), f32({2}, {4, 8}), f32({2}, {0, 1})}, {f32({2}, {-3, 7})}},
    {"MatmulTransposed", "tensor.matmul {transpose_left = true}", {m, counting({2, 1})}, {f32({3, 1}, {9, 12, 15})}},
    {"MatmulOfBatchAndVector", "tensor.matmul", {counting({2, 1, 3}), signs}, {f32({2, 1}, {5, 8})}},
    {"MatmulOfNoDepth", "tensor.matmul", {counting({1, 0}), counting({0, 2})}, {f32({1, 2}, {0, 0})}},
    {"DilatedConv", "tensor.conv {strides = [2], dilations = [2], pads = [1, 1]}", {line, f32({1, 1, 2}, {10, 1})}, {f32({1, 1, 3}, {2, 24, 40})}},
    {"GroupedConv", "tensor.conv {strides = [1], groups = 2}", {counting({1, 4, 1}), f32({2, 2, 1}, {1, 10, 100, 1000})}, {f32({1, 2, 1}, {21, 4300})}},
    {"ChannelsLastConv", R"(tensor.conv {strides = [1], layout = "nhwc"})", {counting({1, 2, 2}), f32({1, 2, 2}, {1, 10, 100, 1000})}, {f32({1, 1, 1}, {4231})}},
    {"ConvTranspose", "tensor.conv_transpose {strides = [2], pads = [1, 0]}", {counting({1, 1, 2}), f32({1, 1, 3}, {1, 10, 100})}, {f32({1, 1, 4}, {10, 102, 20, 200})}},
    {"MeanPoolSkipsPads", R"(tensor.pool {kind = "mean", kernel = [2], strides = [2], pads = [1, 0]})", {line}, {f32({1, 1, 3}, {1, 2.5, 4.5})}},
    {"MeanPoolCountsPads", R"(tensor.pool {kind = "mean", kernel = [2], strides = [2], pads = [1, 0], count_pads = true})", {line}, {f32({1, 1, 3}, {0.5, 2.5, 4.5})}},
    {"MaxPoolSkipsPads", R"(tensor.pool {kind = "max", kernel = [2], strides = [2], pads = [1, 0]})", {signs.reshaped({1, 1, 3})}, {f32({1, 1, 2}, {-1, 2})}},
    {"AdaptiveBinsOverlap", R"(tensor.adaptive_pool {kind = "mean", axes = [2], bins = [2]})", {line}, {f32({1, 1, 2}, {2, 4})}},
  };
  // clang-format on
}

class ReferenceKernel : public testing::TestWithParam<OpCase> {};

TEST_P(ReferenceKernel, GivesTheKnownAnswer) {
  const Executable model = compile_plainly(GetParam().text());
  EXPECT_THAT(kernel_choices(model.program()), ElementsAre(StartsWith("reference")));
  EXPECT_THAT(model.run(as_operands(GetParam().operands)), AreCloseTo(GetParam().results));
}

INSTANTIATE_TEST_SUITE_P(Kernels, ReferenceKernel, testing::ValuesIn(cases()), ByName());

}  // namespace
}  // namespace pirogue::test
