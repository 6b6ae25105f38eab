#include <gmock/gmock.h>

#include "pir/walk.h"
#include "tests/support/oracle.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using enum DType;
using testing::Contains;
using testing::Not;

std::string with_weights(const std::string& body) {
  return program_text("%x: f32[N, 16], %n: i64[], %p: bool[]", constant_line("w", random_tensor({16, 16}, 1)) + body);
}

/// `body` reads %h, which starts as %x, and the counter %i, and defines %next.
std::string loop(const std::string& body) {
  return with_weights(R"(
    %zero = tensor.constant {value = dense<i64[], [0]>}
    %one = tensor.constant {value = dense<i64[], [1]>}
    %enter = tensor.less %zero, %n
    %trips, %y = cf.while %enter, %zero, %x do(%i: i64[], %h: f32[N, 16]) {
      )" + body + R"(
      %j = tensor.add %i, %one
      %again = tensor.less %j, %n
      cf.yield %again, %j, %next
    }
    cf.return %y)");
}

NamedTensors inputs_for(const std::string& text, int64_t trips) {
  NamedTensors inputs = random_inputs(text, {{"N", 3}});
  inputs["n"] = i64({}, {trips});
  return inputs;
}

/// In f16, once it has been seen to answer in both half types about as it does in f32.
Program lowered(const std::string& text) {
  for (const DType half : {BF16, F16}) {
    const Executable model = compile(text, kCpuBackends, {.precision = {half}});
    const double slack = 16 * last_bit_of(half).relative;
    for (const int64_t trips : {2, 0}) {
      const NamedTensors inputs = inputs_for(text, trips);
      EXPECT_THAT(model.run(inputs), AreCloseTo(compile_plainly(text).run(inputs), {slack, slack})) << trips;
    }
  }
  return after_passes(text, {"lower-to-f16"});
}

DType dtype_of(const Program& program, std::string_view name) { return value_named(program, name)->dtype(); }

const Operation& loop_of(const Program& program) { return *ops_with(Trait::Loop, program.body()).at(0); }

int casts_in(Block& block) {
  int count = 0;
  walk(block, [&](const Operation& op) { count += op.is("tensor.cast"); });
  return count;
}

TEST(Precision, IsNotLoweredUnasked) {
  const Program program = at_stage(loop("%next = tensor.matmul %h, %w"), Stage::Kernel);
  EXPECT_THAT(text_of(program), Not(testing::HasSubstr("f16")));
}

TEST(Precision, LowersProductsAndWhatFollowsButNotTheInterface) {
  const Program program = lowered(with_weights("%a = tensor.matmul %x, %w\n%b = tensor.relu %a\ncf.return %b"));
  EXPECT_EQ(dtype_of(program, "w"), F16);
  EXPECT_EQ(dtype_of(program, "b"), F16);
  EXPECT_EQ(program.inputs()[0]->dtype(), F32);
  EXPECT_EQ(program.outputs()[0]->dtype(), F32);
}

TEST(Precision, KeepsSensitiveOpsInF32UpToTheNextProduct) {
  const Program program = lowered(with_weights(R"(
    %a = tensor.matmul %x, %w
    %b = tensor.softmax %a
    %c = tensor.add %b, %a
    %d = tensor.matmul %c, %w
    cf.return %d)"));
  EXPECT_EQ(dtype_of(program, "b"), F32);
  EXPECT_EQ(dtype_of(program, "c"), F32);
  EXPECT_EQ(dtype_of(program, "d"), F16);
}

TEST(Precision, KeepsShapeArithmeticInF32) {
  const Program program = lowered(with_weights(constant_line("k", f32({}, {1001})) + R"(
    %a = tensor.matmul %x, %w
    %shape = tensor.shape %a
    %sizes = tensor.cast %shape {to = f32}
    %scaled = tensor.mul %sizes, %k
    %back = tensor.cast %scaled {to = i64}
    cf.return %back)"));
  EXPECT_EQ(dtype_of(program, "scaled"), F32);
}

TEST(Precision, KeepsAConstantThatF16CannotHold) {
  const Program program = lowered(with_weights(constant_line("mask", f32({}, {-1e9})) +
                                               "%a = tensor.matmul %x, %w\n%b = tensor.add %a, %mask\ncf.return %b"));
  EXPECT_EQ(dtype_of(program, "b"), F32);
}

TEST(Precision, CarriesAHalfThroughALoopAndABranchWithNoCast) {
  const Program program = lowered(loop(R"(
    %first = tensor.equal %i, %zero
    %next = cf.if %first then { cf.yield %h } else {
      %m = tensor.matmul %h, %w
      %t = tensor.tanh %m
      cf.yield %t
    })"));
  EXPECT_EQ(loop_of(program).result(1)->dtype(), F16);
  EXPECT_EQ(casts_in(loop_of(program).region()), 0);
}

TEST(Precision, GivesACarryTheTypeOfItsSensitiveProducer) {
  const Program program = lowered(loop("%m = tensor.matmul %h, %w\n%next = tensor.softmax %m"));
  EXPECT_EQ(loop_of(program).result(1)->dtype(), F32);
}

TEST(Precision, CastsACapturedValueOutsideTheLoop) {
  const Program program = lowered(loop("%m = tensor.matmul %h, %w\n%s = tensor.add %m, %x\n%next = tensor.tanh %s"));
  EXPECT_EQ(casts_in(loop_of(program).region()), 0);
}

TEST(Precision, GivesAListOneType) {
  const Program program = lowered(with_weights(R"(
    %a = tensor.matmul %x, %w
    %empty = cf.list_new
    %none = cf.list_length %empty
    %one = cf.list_write %empty, %none, %x
    %count = cf.list_length %one
    %both = cf.list_write %one, %count, %a
    %y, %sizes = cf.list_concat %both
    cf.return %y)"));
  EXPECT_EQ(dtype_of(program, "y"), F16);
  EXPECT_THAT(op_names(program), Contains("cf.list_concat"));
}

TEST(Precision, TheHundredthCallEqualsTheFirst) {
  const std::string text = loop("%m = tensor.matmul %h, %w\n%s = tensor.softmax %m\n%next = tensor.sub %s, %h");
  for (const DType half : {BF16, F16}) {
    const Executable model = compile(text, kCpuBackends, {.precision = {half}});
    for (const int64_t rows : {2, 300}) {
      NamedTensors inputs = inputs_for(text, 20);
      inputs["x"] = random_tensor({rows, 16}, 1);
      const Tensor first = model.run(inputs).at(0);
      for (int call = 2; call <= 100; ++call) ASSERT_EQ(model.run(inputs).at(0).bytes(), first.bytes()) << call;
    }
  }
}

}  // namespace
}  // namespace pirogue::test
