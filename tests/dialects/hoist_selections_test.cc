#include <gmock/gmock.h>

#include "dialects/tensor/ops.h"
#include "pir/walk.h"
#include "tests/support/layers.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

/// A residual block that makes %z of %x, and then `reader`.
std::string block_read_by(const std::string& reader) {
  return constant_line("w", random_tensor({4, 4}, 1)) + constant_line("g", random_tensor({4}, 2)) +
         constant_line("first", i64({}, {0})) + constant_line("last", i64({1}, {-1})) +
         constant_line("end", i64({1}, {INT64_MAX})) + R"(
    %n = tensor.layer_norm %x, %g, %g
    %h = tensor.matmul %n, %w
    %a = tensor.gelu %h
    %z = tensor.add %x, %a
    )" + reader;
}

/// Whether the matmul is left with one row, once the program has been seen to give what the original does.
bool multiplies_one_row(const std::string& body) {
  const std::string text = program_text("%x: f32[N, W, 4], %c: bool[]", body);
  const Executable changed(after_passes(text, {"hoist-selections"}), engine_with(kReference).registry(),
                           {.optimize = false});
  for (NamedTensors call :
       with_extremes({{{"x", random_tensor({2, 1, 4}, 3)}}, {{"x", random_tensor({2, 5, 4}, 3)}}})) {
    call["c"] = bools({}, {1});
    EXPECT_THAT(changed.run(call), AreCloseTo(compile_plainly(text).run(call), kExact));
  }
  bool has_one_row = false;
  walk(after_passes(text, {"hoist-selections"}).body(), [&](const Operation& op) {
    if (op.is(tensor::kMatmulOp)) {
      has_one_row = op.result()->type().dim(1).substitute([](const std::string&) { return 9; }) == 1;
    }
  });
  return has_one_row;
}

TEST(HoistSelections, ComputesOnlyTheFirstOrTheLastRow) {
  EXPECT_TRUE(multiplies_one_row(block_read_by("%y = tensor.gather %z, %first {axis = 1}\ncf.return %y")));
  EXPECT_TRUE(
      multiplies_one_row(block_read_by("%y = tensor.slice %z, %last, %end {axes = [1], steps = [1]}\ncf.return %y")));
}

TEST(HoistSelections, WorksInsideABranch) {
  EXPECT_TRUE(multiplies_one_row("%r = cf.if %c then {\n" +
                                 block_read_by("%y = tensor.slice %z, %last, %end {axes = [1], steps = [1]}") +
                                 "\ncf.yield %y\n} else {\ncf.yield %x\n}\ncf.return %r"));
}

TEST(HoistSelections, LeavesAValueOfWhichMoreIsRead) {
  EXPECT_FALSE(multiplies_one_row(block_read_by("%y = tensor.gather %z, %first {axis = 1}\ncf.return %y, %h")));
  EXPECT_FALSE(multiplies_one_row(block_read_by("%y = tensor.gather %z, %first {axis = 2}\ncf.return %y")));
  EXPECT_FALSE(
      multiplies_one_row(block_read_by("%y = tensor.gather %z, %first {axis = 1}\n%v = tensor.slice %z, %last, %end "
                                       "{axes = [1], steps = [1]}\ncf.return %y, %v")));
}

TEST(HoistSelections, StillFindsNoFirstRowInAnEmptySequence) {
  const std::string text =
      program_text("%x: f32[N, W, 4]", block_read_by("%y = tensor.gather %z, %first {axis = 1}\ncf.return %y"));
  EXPECT_THROW(run_text(text, {{"x", random_tensor({2, 0, 4}, 3)}}), Error);
}

}  // namespace
}  // namespace pirogue::test
