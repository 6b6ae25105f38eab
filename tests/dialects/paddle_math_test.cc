// Paddle's arithmetic, reductions and indexing, where their rules are not the obvious ones.

#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/matchers.h"
#include "tests/support/op_case.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"

namespace pirogue::test {
namespace {

Tensor flags(const Shape& shape, const Ints& values) { return Tensor::of_ints(DType::Bool, shape, values); }

// clang-format off
std::vector<OpCase> cases() {
  const Tensor edges = f32({3}, {-0.5, 0.25, 1}), halves = f32({3}, {0.5, 1.5, -2.5});
  const std::vector<Tensor> logits = {f32({1}, {-1}), f32({1}, {0.25}), f32({1}, {3})};
  const double epilogue = std::log1p(std::exp(-1));
  return {
    {"SignKeepsNan", "paddle.sign", {f32({3}, {-2, 0, NAN})}, {f32({3}, {-1, 0, NAN})}},
    {"HardShrinkInPaddle2", "paddle.hard_shrink", {edges}, {f32({3}, {0, 0, 1})}},
    {"HardShrinkInPaddle3", "paddle.hard_shrink {keeps_threshold = true}", {edges}, {f32({3}, {-0.5, 0, 1})}},
    {"RenormOfColumns", "paddle.renorm {p = 2, axis = 1, max_norm = 2.5}", {f32({2, 3}, {3, 1, 0, -4, 2, 0})}, {f32({2, 3}, {1.5, 1, 0, -2, 2, 0})}},
    {"RenormOfAList", "paddle.renorm {p = 1, axis = 0, max_norm = 1}", {halves}, {f32({3}, {0.5, 1, -1})}},
    {"RoundInPaddle2", "paddle.round", {halves}, {f32({3}, {1, 2, -3})}},
    {"RoundInPaddle3", "paddle.round {half_to_even = true}", {halves}, {f32({3}, {0, 2, -2})}},
    {"TraceInPaddle2", "paddle.trace {offset = 1, axis1 = 1, axis2 = 0}", {counting({2, 2})}, {f32({}, {2})}},
    {"TraceInPaddle3", "paddle.trace {offset = 1, axis1 = 1, axis2 = 0, keeps_order = true}", {counting({2, 2})}, {f32({}, {3})}},
    {"WeighedLogitsInPaddle2", "paddle.sigmoid_cross_entropy_with_logits", logits, {f32({1}, {0.25 + 3 * epilogue})}},
    {"WeighedLogitsInPaddle3", "paddle.sigmoid_cross_entropy_with_logits {weighs_positives = true}", logits, {f32({1}, {-0.75 + 3 * (1 + epilogue)})}},
    {"LogSoftmaxHasAFloor", "paddle.log_softmax", {f32({2}, {0, -200})}, {f32({2}, {0, -64})}},
    {"Log2OfPowersIsWhole", "paddle.log2", {f32({2}, {8, 0x1p-20})}, {f32({2}, {3, -20})}},
    {"FmaxDropsNan", "paddle.elementwise_fmax", {f32({2}, {NAN, 1}), f32({2}, {2, NAN})}, {f32({2}, {2, 1})}},
    {"ModHasTheDivisorsSign", "paddle.elementwise_mod", {i32({2}, {-7, 7}), i32({2}, {3, -3})}, {i32({2}, {2, -2})}},
    {"MeanOfBoolsIsAny", "paddle.reduce_mean", {flags({3}, {0, 1, 0})}, {flags({}, {1})}},
    {"MaskedFillBroadcasts", "paddle.masked_fill", {counting({2, 2}), flags({2}, {1, 0}), i64({}, {9})}, {f32({2, 2}, {9, 2, 9, 4})}},
    {"ScatterIgnoresSpareUpdates", "paddle.scatter", {counting({3}), i64({1}, {2}), f32({2}, {7, 8})}, {f32({3}, {1, 2, 7})}},
    {"SwigluOfHalves", "paddle.swiglu", {f32({1, 2}, {1, 3})}, {f32({1, 1}, {3 / (1 + std::exp(-1))})}},
    {"PartialConcat", "paddle.partial_concat {slots = [\"X\", \"X\"], start_index = -2, length = 1}", {counting({1, 3}), f32({1, 3}, {7, 8, 9})}, {f32({1, 2}, {2, 8})}},
    {"ShardIndex", "paddle.shard_index {index_num = 9, nshards = 2, shard_id = 1}", {i64({3, 1}, {4, 5, 8})}, {i64({3, 1}, {-1, 0, 3})}},
    {"ReduceAsSumsWhatBroadcasts", "paddle.reduce_as", {counting({2, 2, 2}), counting({2, 1})}, {f32({2, 1}, {14, 22})}},
    {"SegmentWithNoRowsIsZero", "paddle.segment_pool {pooltype = \"MAX\"}", {f32({3}, {-2, -1, 5}), i64({3}, {0, 0, 2})}, {f32({3}, {-1, 0, 5})}},
    {"LpPoolRoundsUp", "paddle.lp_pool2d {pooling_type = \"lp\", ksize = [1, 2], strides = [1, 2], ceil_mode = true, norm_type = 2}", {f32({1, 1, 1, 3}, {3, -4, 2})}, {f32({1, 1, 1, 2}, {5, 2})}},
    {"EditDistance", "paddle.edit_distance", {i64({1, 4}, {1, 2, 3, 9}), i64({1, 4}, {2, 3, 4, 5}), i64({1}, {3}), i64({1}, {4})}, {i64({1}, {1}), f32({1, 1}, {3})}},
    {"MarginOfTheLabelledClass", "paddle.margin_cross_entropy {margin2 = 0, margin3 = 0.5, scale = 2}", {f32({1, 2}, {0.25, 0.75}), i64({1}, {1})}, {f32({1, 2}, {0.5, 0.5}), f32({1, 1}, {std::log(2)})}},
    {"SqueezeByTensorAxes", "paddle.squeeze2", {counting({1, 2, 1}), i64({2}, {-1, 1})}, {counting({1, 2})}},
  };
}
// clang-format on

class MathOp : public testing::TestWithParam<OpCase> {};

TEST_P(MathOp, GivesTheKnownAnswer) {
  EXPECT_THAT(run_text(GetParam().text(), as_operands(GetParam().operands)), AreCloseTo(GetParam().results));
}

INSTANTIATE_TEST_SUITE_P(Paddle, MathOp, testing::ValuesIn(cases()), ByName());

}  // namespace
}  // namespace pirogue::test
