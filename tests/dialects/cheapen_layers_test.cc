#include <gmock/gmock.h>

#include "dialects/tensor/tensor.h"
#include "tests/support/oracle.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Not;

/// The ops that are left, once they have been seen to give what the original does. `body` may read %w and defines %y.
Strings cheapened(const std::string& inputs, const Shape& weights, const std::string& body) {
  const std::string text =
      program_text(inputs, constant_line("w", random_tensor(weights, 1)) + body + "\ncf.return %y");
  const Strings passes = {"cheapen-layers", "fold-constants", "dce"};
  const Executable changed(after_passes(text, passes), engine_with(kReference).registry(), {.optimize = false});
  const NamedTensors call = random_inputs(text, {{"N", 2}, {"H", 3}, {"W", 5}});
  EXPECT_THAT(changed.run(call), AreCloseTo(compile_plainly(text).run(call), {1e-5, 1e-5}));
  return op_names(after_passes(text, passes));
}

Strings resized_to(const Ints& sizes, const Shape& filter) {
  return cheapened("%x: f32[N, 3, 4, 6]", filter, constant_line("sizes", i64({2}, sizes)) + R"(
    %large = tensor.resize %x, %sizes {axes = [2, 3]}
    %y = tensor.conv %large, %w {strides = [1, 1]})");
}

TEST(CheapenLayers, ConvolvesTheSmallerImage) {
  EXPECT_THAT(resized_to({8, 13}, {5, 3, 1, 1}), ElementsAre("tensor.conv", "tensor.resize"));
  EXPECT_THAT(resized_to({2, 3}, {5, 3, 1, 1}), ElementsAre("tensor.resize", "tensor.conv"));
  EXPECT_THAT(resized_to({8, 13}, {5, 3, 1, 2}), ElementsAre("tensor.resize", "tensor.conv"));
}

TEST(CheapenLayers, ConvolvesBeforeAGatherThatRepeatsPixels) {
  const auto gathered_along = [](int axis, int64_t channels) {
    return cheapened("%x: f32[N, 3, 2, 6]", {5, channels, 1, 1},
                     constant_line("i", i64({4}, {0, 0, 1, 1})) + fmt::format(R"(
      %large = tensor.gather %x, %i {{axis = {}}}
      %y = tensor.conv %large, %w {{strides = [1, 1]}})",
                                                                              axis));
  };
  EXPECT_THAT(gathered_along(-2, 3), ElementsAre("tensor.conv", "tensor.gather"));
  EXPECT_THAT(gathered_along(3, 3), ElementsAre("tensor.gather", "tensor.conv"));
  EXPECT_THAT(gathered_along(1, 4), ElementsAre("tensor.gather", "tensor.conv"));
}

Strings joined_along(int axis, const Shape& filter) {
  return cheapened(
      "%a: f32[N, 4, H, W], %b: f32[N, 4, H, W]", filter,
      fmt::format("%both = tensor.concat %a, %b {{axis = {}}}\n%y = tensor.conv %both, %w {{strides = [1, 1]}}", axis));
}

TEST(CheapenLayers, ConvolvesThePartsOfAConcatIfTheirSumsAreNarrower) {
  EXPECT_THAT(joined_along(1, {5, 8, 1, 1}), ElementsAre("tensor.conv", "tensor.conv", "tensor.add"));
  EXPECT_THAT(joined_along(1, {9, 8, 1, 1}), ElementsAre("tensor.concat", "tensor.conv"));
  EXPECT_THAT(joined_along(2, {2, 4, 1, 1}), ElementsAre("tensor.concat", "tensor.conv"));
}

Strings reduced(const std::string& attributes, const Shape& filter) {
  return cheapened(
      "%x: f32[N, 4, H, W]", filter,
      fmt::format("%a = tensor.conv %x, %w {{strides = [1, 1]}}\n%y = tensor.reduce %a {{{}}}", attributes));
}

TEST(CheapenLayers, AveragesTheNarrowerImage) {
  EXPECT_THAT(reduced(R"(kind = "mean", axes = [2, -1])", {9, 4, 1, 1}), ElementsAre("tensor.reduce", "tensor.conv"));
  EXPECT_THAT(reduced(R"(kind = "mean", axes = [2, 3])", {3, 4, 1, 1}), ElementsAre("tensor.conv", "tensor.reduce"));
  for (const char* other : {R"(kind = "mean", axes = [1, 2])", R"(kind = "mean")", R"(kind = "max", axes = [2, 3])"}) {
    EXPECT_THAT(reduced(other, {9, 4, 1, 1}), ElementsAre("tensor.conv", "tensor.reduce"));
  }
}

TEST(CheapenLayers, SumsInPlaceOfAMatmulOfOneRow) {
  const auto of = [](const std::string& left, const std::string& attributes) {
    return cheapened(fmt::format("%a: f32[{}], %b: f32[N, H, W]", left), {1},
                     fmt::format("%y = tensor.matmul %a, %b {{transpose_right = true{}}}", attributes));
  };
  EXPECT_THAT(of("N, 1, W", ""), Not(Contains("tensor.matmul")));
  EXPECT_THAT(of("W, 1", ", transpose_left = true"), Not(Contains("tensor.matmul")));
  EXPECT_THAT(of("N, 2, W", ""), ElementsAre("tensor.matmul"));
  EXPECT_THAT(of("W", ""), ElementsAre("tensor.matmul"));
}

Strings through_width(int64_t width) {
  return cheapened(
      "%x: f32[N, 6]", {6, width},
      constant_line("bias", random_tensor({width}, 2)) + constant_line("late", random_tensor({width, 7}, 3)) + R"(
    %a = tensor.matmul %x, %w
    %b = tensor.add %a, %bias
    %y = tensor.matmul %b, %late)");
}

TEST(CheapenLayers, JoinsTwoMatmulsUnlessTheyPassThroughABottleneck) {
  EXPECT_THAT(through_width(6), ElementsAre("tensor.matmul", "tensor.add"));
  EXPECT_THAT(through_width(2), ElementsAre("tensor.matmul", "tensor.add", "tensor.matmul"));
}

TEST(CheapenLayers, LeavesMatmulsWhoseWeightsWouldTakeSecondsToMultiply) {
  Program program = parse_text(program_text("%x: f32[N, 1024]", "cf.return %x"));
  Operation& end = program.body().terminator();
  Builder b(end);
  const auto times = [&](Value* x, const Shape& shape) {
    return b("tensor.matmul", {x, tensor::constant(b, random_tensor(shape, 1))});
  };
  end.set_operand(0, times(times(program.inputs()[0], {1024, 1100}), {1100, 1024}));
  program.context().pass("cheapen-layers").run(program);
  EXPECT_TRUE(program.outputs()[0]->producer()->operand(1)->constant());
}

TEST(CheapenLayers, SumsInPlaceOfAMatmulByOneColumn) {
  EXPECT_THAT(cheapened("%x: f32[N, H, 6]", {6, 1}, "%a = tensor.tanh %x\n%y = tensor.matmul %a, %w"),
              ElementsAre("tensor.tanh", "tensor.mul", "tensor.reduce"));
  EXPECT_THAT(cheapened("%x: f32[N, H, 6]", {6, 1}, "%y = tensor.matmul %x, %w"), ElementsAre("tensor.matmul"));
}

}  // namespace
}  // namespace pirogue::test
