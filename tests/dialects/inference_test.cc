#include <gmock/gmock.h>

#include "support/text.h"
#include "tests/support/matchers.h"
#include "tests/support/op_case.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

struct Row {
  std::string op;
  Strings operands;
  std::string expected;
};

std::string types_of(const Program& program) {
  return join(program.outputs(), [](const Value* value) { return value->type().str(); });
}

TEST(TensorInference, GivesSymbolicTypes) {
  const Row rows[] = {
      {"tensor.add", {"f32[N, 1]", "f32[3]"}, "f32[N, 3]"},
      {"tensor.add", {"f32[*]", "f32[3]"}, "f32[*]"},
      {"tensor.less", {"i64[N]", "i64[M]"}, "bool[broadcast(N, M)]"},
      {"tensor.cast {to = u8}", {"f32[N]"}, "u8[N]"},
      {"tensor.matmul", {"f32[B, 1, M, K]", "f32[5, K, 7]"}, "f32[B, 5, M, 7]"},
      {"tensor.matmul {transpose_right = true}", {"f32[K]", "f32[7, K]"}, "f32[7]"},
      {"tensor.transpose {perm = [2, 0, 1]}", {"f32[A, B, C]"}, "f32[C, A, B]"},
      {"tensor.concat {axis = -1}", {"f32[N, W]", "f32[2, 3]"}, "f32[2, W + 3]"},
      {"tensor.flatten {first = 1}", {"f32[N, 3, W]"}, "f32[N, 3 * W]"},
      {"tensor.squeeze {only_ones = true}", {"f32[1, 3]"}, "f32[3]"},
      {"tensor.squeeze {only_ones = true}", {"f32[N, 3]"}, "f32[*]"},
      {"tensor.unsqueeze {axes = [0, -1]}", {"f32[N]"}, "f32[1, N, 1]"},
      {"tensor.reshape", {"f32[N]", "i64[2]"}, "f32[?, ?]"},
      {"tensor.gather {axis = 1}", {"f32[N, 9, 2]", "i32[A, B]"}, "f32[N, A, B, 2]"},
      {R"(tensor.reduce {kind = "sum", axes = [-1]})", {"f32[N, W]"}, "f32[N, 1]"},
      {"tensor.conv {strides = [2], pads = [1, 1]}", {"f32[N, 3, W]", "f32[8, 3, 3]"}, "f32[N, 8, (W + 1) / 2]"},
      {"tensor.conv_transpose {strides = [2]}", {"f32[N, 3, W]", "f32[3, 8, 2]"}, "f32[N, 8, 2 * W]"},
      {R"(tensor.pool {kind = "max", kernel = [2], strides = [2], round_up = true})", {"f32[1, 3, 7]"}, "f32[1, 3, 4]"},
  };
  for (const Row& row : rows) {
    EXPECT_EQ(types_of(parse_text(one_op_text(row.op, row.operands))), row.expected) << row.op;
  }
}

TEST(TensorInference, SaysWhatDoesNotFit) {
  const Row rows[] = {
      {"tensor.add", {"f32[2]", "f32[3]"}, "cannot broadcast f32[2], f32[3]"},
      {"tensor.add", {"f32[2]", "i32[2]"}, "operands differ in dtype"},
      {"tensor.exp", {"i32[2]"}, "does not take i32"},
      {"tensor.select", {"f32[2]", "f32[2]", "f32[2]"}, "the condition must hold bools"},
      {"tensor.matmul", {"f32[2, 3]", "f32[4, 5]"}, "cannot multiply f32[2, 3] by f32[4, 5]"},
      {"tensor.transpose {perm = [0, 0]}", {"f32[2, 3]"}, "is no permutation"},
      {"tensor.concat", {"f32[2, 3]", "f32[2, 4]"}, "cannot join"},
      {"tensor.split {count = 2}", {"f32[5]"}, "cannot split a size of 5"},
      {"tensor.squeeze {axes = [0]}", {"f32[2]"}, "axis 0 of f32[2] is not 1"},
      {"tensor.softmax {axis = 2}", {"f32[2, 3]"}, "axis 2 is outside f32[2, 3]"},
      {R"(tensor.reduce {kind = "median"})", {"f32[2]"}, "not one of sum"},
      {R"(tensor.reduce {kind = "sum", axes = [0, -1]})", {"f32[2]"}, "name one twice"},
      {"tensor.gather", {"f32[2]", "f32[2]"}, "indices must be integers"},
      {"tensor.slice {axes = [0], steps = [0]}", {"f32[2]", "i64[1]", "i64[1]"}, "the steps [0] do not fit"},
      {"tensor.layer_norm", {"f32[2, 3]", "f32[2]", "f32[3]"}, "must be f32[3], found f32[2]"},
      {"tensor.conv {strides = [1]}", {"f32[1, 4, 9]", "f32[8, 3, 3]"}, "takes 3 channels"},
      {"tensor.conv {strides = [1]}", {"f32[1, 3, 2]", "f32[8, 3, 5]"}, "a window of 5 does not fit a size of 2"},
      {"tensor.conv {strides = [0]}", {"f32[1, 3, 9]", "f32[8, 3, 3]"}, "strides must be"},
  };
  for (const Row& row : rows) {
    EXPECT_THAT([&] { parse_text(one_op_text(row.op, row.operands)); }, FailsWith(row.expected)) << row.op;
  }
}

TEST(FlowInference, AnIfMayGiveEitherShapeButOneDtype) {
  const char* body = "%r = cf.if %p then { cf.yield %a } else { cf.yield %b }\ncf.return %r";
  EXPECT_EQ(types_of(parse_text(program_text("%p: bool[], %a: f32[N, 2], %b: f32[N, 3]", body))), "f32[N, ?]");
  EXPECT_THAT([&] { parse_text(program_text("%p: bool[], %a: f32[2], %b: i32[2]", body)); },
              FailsWith("no type in common"));
  EXPECT_THAT([&] { parse_text(program_text("%p: bool[2], %a: f32[2], %b: f32[2]", body)); },
              FailsWith("a condition must be one bool"));
}

TEST(FlowInference, ALoopWidensACarryThatGrows) {
  const std::string text = program_text("%p: bool[], %x: f32[1, 4]", R"(
    %r = cf.while %p, %x do(%a: f32[1, 4]) {
      %b = tensor.concat %a, %x
      cf.yield %p, %b
    }
    cf.return %r)");
  EXPECT_EQ(value_named(after_passes(text, {"infer-types"}), "b")->type().str(), "f32[?, 4]");
}

}  // namespace
}  // namespace pirogue::test
