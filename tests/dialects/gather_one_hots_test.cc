#include <gmock/gmock.h>

#include <cmath>

#include "dialects/tensor/tensor.h"
#include "tests/support/matchers.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::Contains;
using testing::Not;

const std::string kOneHot = "%hot = tensor.one_hot %i, %depth {dtype = f32}\n";
const std::string kComparison = "%column = tensor.unsqueeze %i {axes = [-1]}\n%is_hot = tensor.equal %column, %iota\n";
const std::string kProduct = "%y = tensor.matmul %hot, %w";

std::string text_with(const Tensor& weights, const std::string& body, const Ints& iota = tensor::iota(0, 5)) {
  return program_text("%i: i32[4], %x: f32[N, 3], %taken: bool[]",
                      constant_line("w", weights) + constant_line("depth", i64({1}, {5})) +
                          constant_line("iota", i32({5}, iota)) + constant_line("on", f32({}, {1})) +
                          constant_line("off", f32({}, {0})) + body + "\ncf.return %y");
}

NamedTensors call_with(const Ints& indices, int64_t rows = 4) {
  return {{"i", i32({4}, indices)}, {"x", random_tensor({rows, 3}, 2)}, {"taken", bools({}, {1})}};
}

/// The ops that are left, once they have been seen to give what the original does.
Strings optimized(const std::string& text, const Ints& indices, Tolerance tolerance = kExact) {
  EXPECT_THAT(run_text(text, call_with(indices)), AreCloseTo(compile_plainly(text).run(call_with(indices)), tolerance));
  return op_names(at_stage(text, Stage::Tensor));
}

TEST(GatherOneHots, GivesZerosOutOfRangeWhereTheOneHotDoes) {
  for (const std::string& hot : {kComparison + "%hot = tensor.cast %is_hot {to = f32}\n",
                                 kComparison + "%hot = tensor.select %is_hot, %on, %off\n",
                                 std::string("%hot = tensor.one_hot %i, %depth {dtype = f32, lenient = true}\n")}) {
    const std::string text = text_with(random_tensor({5, 19}, 1), hot + kProduct);
    EXPECT_THAT(optimized(text, {4, -1, 5, 0}), Not(Contains("tensor.matmul")));
    optimized(text, {INT32_MIN, INT32_MAX, -5, 2});
  }
}

TEST(GatherOneHots, KeepsTheErrorOfAStrictOneHot) {
  const std::string text = text_with(random_tensor({19, 5}, 1), kOneHot + kProduct + " {transpose_right = true}");
  EXPECT_THAT(optimized(text, {4, 1, 1, 0}), Not(Contains("tensor.matmul")));
  EXPECT_THAT([&] { run_text(text, call_with({0, -1, 0, 0})); }, FailsWith("index -1 is out of range"));
}

TEST(GatherOneHots, WorksInsideARegion) {
  const std::string text =
      text_with(random_tensor({5, 3}, 1), "%y = cf.if %taken then {\n" + kOneHot +
                                              "%z = tensor.matmul %hot, %w\ncf.yield %z\n} else {\ncf.yield %x\n}");
  EXPECT_THAT(optimized(text, {4, 1, 1, 0}), Not(Contains("tensor.matmul")));
}

TEST(GatherOneHots, TakesAOneHotOutOfAConcatenation) {
  for (const std::string parts : {"%x, %hot", "%hot, %x"}) {
    const std::string text = text_with(random_tensor({8, 19}, 1), kOneHot + "%both = tensor.concat " + parts +
                                                                      " {axis = 1}\n%y = tensor.matmul %both, %w");
    EXPECT_THAT(optimized(text, {4, 1, 1, 0}, {}), Not(Contains("tensor.one_hot")));
    EXPECT_THAT([&] { run_text(text, call_with({0, 0, 0, 0}, 1)); }, FailsWith("f32[1, 3]"));
  }
}

TEST(GatherOneHots, LeavesWeightsThatAreNotFiniteAndOtherComparisons) {
  EXPECT_THAT(
      optimized(text_with(f32({5, 2}, {1, 2, 3, INFINITY, 5, 6, 7, 8, 9, 10}), kOneHot + kProduct), {4, 1, 1, 0}),
      Contains("tensor.matmul"));
  const std::string cast = kComparison + "%hot = tensor.cast %is_hot {to = f32}\n" + kProduct;
  EXPECT_THAT(optimized(text_with(counting({5, 2}), cast, {0, 1, 1, 3, 4}), {4, 1, 2, 0}), Contains("tensor.matmul"));
  const std::string cold = kComparison + "%hot = tensor.select %is_hot, %off, %on\n" + kProduct;
  EXPECT_THAT(optimized(text_with(counting({5, 2}), cold), {4, 1, 2, 0}), Contains("tensor.matmul"));
}

}  // namespace
}  // namespace pirogue::test
