#include <gmock/gmock.h>

#include "tests/support/matchers.h"
#include "tests/support/oracle.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// Also holds the changed program's results to the original's.
Program transformed(const std::string& text, const Strings& passes, const NamedTensors& inputs) {
  Program program = after_passes(text, passes);
  const Executable changed(after_passes(text, passes), engine_with(kReference).registry(), {.optimize = false});
  EXPECT_THAT(changed.run(inputs), AreCloseTo(compile_plainly(text).run(inputs), {1e-5, 1e-5}));
  return program;
}

Program with_shapes_folded(const std::string& body) {
  return transformed(program_text("%x: f32[N, 6], %k: i64[1]", constant_line("one", i64({1}, {1})) + body),
                     {"fold-shapes", "dce"}, {{"x", counting({5, 6})}, {"k", i64({1}, {-1})}});
}

/// The subtractions in a norm over `axis` that stands in a branch.
int64_t centrings_along(int64_t axis) {
  const std::string text = program_text("%x: f32[N, 3], %p: bool[]", fmt::format(R"(
    %y = cf.if %p then {{
      %mean = tensor.reduce %x {{kind = "mean", axes = [{0}]}}
      %centred = tensor.sub %x, %mean
      %squares = tensor.mul %centred, %centred
      %variance = tensor.reduce %squares {{kind = "mean", axes = [{0}]}}
      %scaled = tensor.div %centred, %variance
      cf.yield %scaled
    }} else {{ cf.yield %x }}
    cf.return %y)",
                                                                                 axis));
  transformed(text, {"repeat-centring"}, {{"x", f32({0, 3}, {})}, {"p", bools({}, {1})}});
  const NamedTensors extreme = {{"x", f32({2, 3}, {1, NAN, INFINITY, 4, 5, 6})}, {"p", bools({}, {1})}};
  return std::ranges::count(op_names(transformed(text, {"repeat-centring"}, extreme)), "tensor.sub");
}

TEST(RepeatCentring, GivesOnlyAVarianceDownTheColumnsItsOwn) {
  EXPECT_EQ(centrings_along(0), 2);
  EXPECT_EQ(centrings_along(1), 1);
}

TEST(FoldShapes, MakesAKnownSizeAConstant) {
  const Program program = with_shapes_folded("%s = tensor.shape %x\n%w = tensor.gather %s, %one\ncf.return %w");
  EXPECT_THAT(op_names(program), IsEmpty());
}

TEST(FoldShapes, MeasuresTheInputInPlaceOfAnActivation) {
  const Program program = with_shapes_folded(R"(
    %y = tensor.concat %x, %x
    %s = tensor.shape %y
    %t = tensor.add %s, %one
    cf.return %t)");
  EXPECT_THAT(op_names(program), ElementsAre("tensor.sizes"));
  EXPECT_THAT(text_of(program), HasSubstr("dims<2 * N + 1, 7>"));
}

TEST(FoldShapes, LeavesAShapeThatDependsOnData) {
  const Program program = with_shapes_folded("%y = tensor.reshape %x, %k\n%s = tensor.shape %y\ncf.return %s");
  EXPECT_THAT(op_names(program), ElementsAre("tensor.reshape", "tensor.shape"));
}

/// The integers that `body` gives for an input of so many rows, with and without folding.
Ints folded_answer(const std::string& body, const Shape& shape) {
  const std::string text = program_text("%x: f32[N, 6]", constant_line("first", i64({1}, {0})) + R"(
    %all = tensor.shape %x
    %n = tensor.gather %all, %first
    )" + body);
  const NamedTensors inputs = {{"x", counting(shape)}};
  transformed(text, {"fold-shapes", "dce"}, inputs);
  return run_text(text, inputs)[0].ints();
}

TEST(FoldShapes, ResolvesAComputedSizeThatIsMinusOneOrZero) {
  const auto reshaped = [](const Ints& shifts) {
    return constant_line("shifts", i64({2}, shifts)) + constant_line("picks", i64({2}, {1, 0})) + R"(
      %part = tensor.mul %n, %picks
      %sizes = tensor.add %part, %shifts
      %y = tensor.reshape %x, %sizes {zero_copies = true}
      %s = tensor.shape %y
      cf.return %s)";
  };
  EXPECT_THAT(folded_answer(reshaped({-5, 3}), {4, 6}), ElementsAre(8, 3));
  EXPECT_THAT(folded_answer(reshaped({-4, -1}), {4, 6}), ElementsAre(4, 6));
  EXPECT_THAT(folded_answer(reshaped({-2, -1}), {4, 6}), ElementsAre(2, 12));
}

TEST(FoldShapes, TrustsASizeThatCanOnlyCopyAZero) {
  const std::string text = program_text("%x: f32[B, T, 6], %z: f32[C, 1, 1]", R"(
    %both = tensor.add %x, %z
    %sizes = tensor.sizes %x {values = dims<B, T, 2, 3>}
    %y = tensor.reshape %both, %sizes {zero_copies = true}
    cf.return %y)");
  EXPECT_EQ(parse_text(text).outputs()[0]->type().str(), "f32[B, T, 2, 3]");
}

TEST(FoldShapes, WrapsAProductBeforeItIsDividedOrWidened) {
  const std::string hashed = constant_line("k", i32({}, {1'000'003})) + constant_line("m", i32({}, {97})) + R"(
    %narrow = tensor.cast %n {to = i32}
    %hash = tensor.mul %narrow, %k
    )";
  constexpr int64_t kWrapped = int64_t{3000} * 1'000'003 - (int64_t{1} << 32);
  EXPECT_THAT(folded_answer(hashed + "%y = tensor.mod %hash, %m\ncf.return %y", {3000, 6}),
              ElementsAre(kWrapped % 97 + 97));
  EXPECT_THAT(folded_answer(hashed + "%y = tensor.cast %hash {to = i64}\ncf.return %y", {3000, 6}),
              ElementsAre(kWrapped));
  EXPECT_THAT(folded_answer(hashed + "%y = tensor.min %hash, %m\ncf.return %y", {3000, 6}), ElementsAre(kWrapped));
}

/// `layer` defines %y from %x and %w.
Strings with_scales_folded(const std::string& layer, const Shape& weights, const Tensor& scale,
                           const std::string& returned = "%out") {
  const std::string text = program_text(
      "%x: f32[2, 4, 4]", constant_line("w", random_tensor(weights, 1)) + constant_line("k", scale) + layer + R"(
    %shifted = tensor.add %y, %k
    %scaled = tensor.mul %shifted, %k
    %out = tensor.add %k, %scaled
    cf.return )" + returned);
  return op_names(transformed(text, {"fold-scales", "fold-constants", "dce"}, {{"x", random_tensor({2, 4, 4}, 2)}}));
}

constexpr const char* kConv = "%y = tensor.conv %x, %w {strides = [1]}";

TEST(FoldScales, LeavesALayerAndOneBias) {
  EXPECT_THAT(with_scales_folded(kConv, {4, 4, 1}, counting({4, 1})), ElementsAre("tensor.conv", "tensor.add"));
  EXPECT_THAT(with_scales_folded(kConv, {4, 4, 1}, f32({}, {3})), ElementsAre("tensor.conv", "tensor.add"));
  EXPECT_THAT(
      with_scales_folded("%y = tensor.conv_transpose %x, %w {strides = [2], groups = 2}", {4, 3, 2}, counting({6, 1})),
      ElementsAre("tensor.conv_transpose", "tensor.add"));
  for (const char* layer : {"%y = tensor.matmul %x, %w", "%y = tensor.matmul %x, %w {transpose_right = true}"}) {
    EXPECT_THAT(with_scales_folded(layer, {4, 4}, counting({4})), ElementsAre("tensor.matmul", "tensor.add"));
  }
}

TEST(FoldScales, LeavesAScaleAlongAnotherAxis) {
  EXPECT_THAT(with_scales_folded(kConv, {4, 4, 1}, counting({4})), Contains("tensor.mul"));
}

TEST(FoldScales, LeavesAHugeOrInfiniteScale) {
  EXPECT_THAT(with_scales_folded(kConv, {4, 4, 1}, f32({}, {1e10})), Contains("tensor.mul"));
  EXPECT_THAT(with_scales_folded(kConv, {4, 4, 1}, f32({}, {1e39})), Contains("tensor.mul"));
}

TEST(FoldScales, LeavesScalesThatWouldTakeTheWeightsOutOfRange) {
  for (const auto& [x, weight, scale] : {std::array{1e-30, 1.0, 1e20}, {1e-30, 1e36, 100}, {1e35, 1e-5, 1e-22}}) {
    const std::string text = program_text(
        "%x: f32[1, 1]", constant_line("w", f32({1, 1}, {weight})) + constant_line("k", f32({}, {scale})) + R"(
      %y = tensor.matmul %x, %w
      %once = tensor.mul %y, %k
      %twice = tensor.mul %once, %k
      cf.return %twice)");
    EXPECT_THAT(run_text(text, {{"x", f32({1, 1}, {x})}})[0],
                IsCloseTo(f32({1, 1}, {x * weight * scale * scale}), {1e-5, 0}));
  }
}

TEST(FoldScales, LeavesALayerThatOthersRead) {
  EXPECT_THAT(with_scales_folded(kConv, {4, 4, 1}, counting({4, 1}), "%out, %y"), Contains("tensor.mul"));
}

Strings with_transposes_sunk(const std::string& middle) {
  const std::string text = program_text(
      "%x: f32[3, 3, 3]", constant_line("k", counting({3, 1})) + "%t = tensor.transpose %x {perm = [1, 2, 0]}\n" +
                              middle + "\n%r = tensor.transpose %m {perm = [2, 0, 1]}\ncf.return %r");
  return op_names(
      transformed(text, {"sink-transposes", "fold-constants", "dce"}, {{"x", random_tensor({3, 3, 3}, 1)}}));
}

TEST(SinkTransposes, CancelsAcrossOpsThatCommute) {
  EXPECT_THAT(with_transposes_sunk("%m = tensor.add %t, %k"), ElementsAre("tensor.add"));
  EXPECT_THAT(with_transposes_sunk("%m = tensor.softmax %t"), ElementsAre("tensor.softmax"));
  EXPECT_THAT(with_transposes_sunk("%m = tensor.concat %t, %t {axis = 1}"), ElementsAre("tensor.concat"));
  EXPECT_THAT(with_transposes_sunk(R"(%m = tensor.reduce %t {kind = "max", axes = [0]})"),
              ElementsAre("tensor.reduce"));
}

TEST(SinkTransposes, StopsAtAnOperandInAnotherLayout) {
  EXPECT_THAT(with_transposes_sunk("%m = tensor.add %t, %x"),
              ElementsAre("tensor.transpose", "tensor.add", "tensor.transpose"));
}

/// Between two channels-last convolutions, `middle` makes %m of %t, in the other layout.
int64_t transposes_left_by(const std::string& middle) {
  const std::string conv = R"({strides = [1], layout = "nhwc"})";
  const std::string text = program_text(
      "%x: f32[N, W, 3], %style: f32[N, 3, 1], %mask: f32[N, 1, W], %other: f32[N, 3, W]",
      constant_line("w", random_tensor({3, 3, 1}, 1)) +
          fmt::format("%a = tensor.conv %x, %w {0}\n%t = tensor.transpose %a {{perm = [0, 2, 1]}}\n{1}\n"
                      "%b = tensor.transpose %m {{perm = [0, 2, 1]}}\n%y = tensor.conv %b, %w {0}\ncf.return %y",
                      conv, middle));
  const Program program = transformed(text, {"sink-transposes", "dce"}, random_inputs(text, {{"N", 2}, {"W", 5}}));
  return std::ranges::count(op_names(program), "tensor.transpose");
}

TEST(SinkTransposes, KeepsOneLayoutThroughAnAdaptiveNormAndAMask) {
  EXPECT_EQ(transposes_left_by(R"(
    %mean = tensor.reduce %t {kind = "mean", axes = [2]}
    %centred = tensor.sub %t, %mean
    %styled = tensor.mul %centred, %style
    %m = tensor.mul %styled, %mask)"),
            0);
}

TEST(SinkTransposes, TradesTwoTransposesForOneOfAResidual) {
  EXPECT_EQ(transposes_left_by("%sum = tensor.add %t, %other\n%m = tensor.tanh %sum"), 1);
}

TEST(SinkTransposes, PassesASqueezeAndIsNotKeptByAShape) {
  const std::string text = program_text("%x: f32[N, W, 1, 3]", R"(
    %t = tensor.transpose %x {perm = [0, 3, 1, 2]}
    %sizes = tensor.shape %t
    %s = tensor.squeeze %t {axes = [3]}
    %y = tensor.reduce %s {kind = "max", axes = [2]}
    cf.return %y, %sizes)");
  EXPECT_THAT(op_names(transformed(text, {"sink-transposes", "dce"}, {{"x", random_tensor({2, 5, 1, 3}, 1)}})),
              testing::Not(Contains("tensor.transpose")));
}

TEST(SinkTransposes, StopsAtAnOpThatCaresForTheLayout) {
  EXPECT_THAT(with_transposes_sunk("%m = tensor.matmul %t, %t"),
              ElementsAre("tensor.transpose", "tensor.matmul", "tensor.transpose"));
}

TEST(SinkTransposes, MakesAViewOfATransposeThatMovesOnlyOnes) {
  const std::string text =
      program_text("%x: f32[N, 1, 3]", "%t = tensor.transpose %x {perm = [1, 0, 2]}\ncf.return %t");
  EXPECT_THAT(op_names(transformed(text, {"sink-transposes"}, {{"x", counting({2, 1, 3})}})),
              ElementsAre("tensor.squeeze", "tensor.unsqueeze"));
}

}  // namespace
}  // namespace pirogue::test
