#include <gmock/gmock.h>

#include "tests/support/matchers.h"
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

TEST(FoldScales, LeavesAnInfiniteScale) {
  EXPECT_THAT(with_scales_folded(kConv, {4, 4, 1}, f32({}, {1e39})), Contains("tensor.mul"));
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
