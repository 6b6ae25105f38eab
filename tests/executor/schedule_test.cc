#include <gmock/gmock.h>

#include <set>

#include "executor/analysis/buffer_assignment.h"
#include "executor/analysis/timeline.h"
#include "pir/walk.h"
#include "tests/support/matchers.h"
#include "tests/support/oracle.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

const std::string kTwoRankings = program_text("%a: f32[N], %b: f32[N], %k: i64[]", R"(
  %best_a, %places_a = tensor.top_k %a, %k
  %e = tensor.exp %best_a
  %negated = tensor.neg %b
  %best_b, %places_b = tensor.top_k %negated, %k
  %picked = tensor.gather %a, %places_b
  cf.return %e, %picked)");

TEST(SideBySide, GroupsIndependentKernelsInMemoryOfTheirOwn) {
  const Program program = at_stage(kTwoRankings, Stage::Plan);
  const auto op = [&](std::string_view result) { return value_named(program, result)->producer(); };
  EXPECT_EQ(lane_of(*op("best_b")), 1);
  EXPECT_EQ(op("best_b")->previous(), op("best_a"));
  const BufferAssignment plan(program);
  std::set<std::optional<size_t>> buffers;
  for (const char* name : {"best_a", "places_a", "negated", "best_b", "places_b"}) {
    buffers.insert(plan.buffer_of(value_named(program, name)));
  }
  EXPECT_EQ(buffers.size(), 5);
}

TEST(SideBySide, GivesTheSameAnswersWhileItTriesEachWay) {
  const Executable model = compile(kTwoRankings, kCpuBackends, {.threads = 2});
  NamedTensors inputs = random_inputs(kTwoRankings, {{"N", 20000}});
  inputs["k"] = i64({}, {5});
  const std::vector<Tensor> expected = compile_plainly(kTwoRankings).run(inputs);
  for (int call = 0; call < 8; ++call) EXPECT_THAT(model.run(inputs), AreCloseTo(expected));
  inputs["k"] = i64({}, {20001});
  EXPECT_THAT([&] { model.run(inputs); }, FailsWith("tensor.top_k -> best_a: cannot take 20001"));
}

/// The thunk that gives the value of that name.
const runtime::Thunk& thunk_of(const Executable& model, std::string_view name,
                               const std::vector<runtime::Thunk>& thunks) {
  return *std::ranges::find(thunks, value_named(model.program(), name)->producer(),
                            [&](const runtime::Thunk& thunk) { return &model.kernels().op_of(thunk); });
}

TEST(SideBySide, TheConsumersOfAMultiOutputOpWaitOnlyForIt) {
  const std::string text = program_text("%x: f32[2, N], %k: i64[]", R"(
    %left, %right = tensor.split %x {count = 2}
    %flat = tensor.flatten %left
    %a, %i = tensor.top_k %flat, %k
    %total = tensor.scan %a {kind = "sum", axis = 0}
    %b, %j = tensor.top_k %right, %k
    cf.return %total, %b)");
  const Executable model = compile(text, kCpuBackends, {.threads = 2});
  const auto &a = thunk_of(model, "a", model.plan().thunks), &b = thunk_of(model, "b", model.plan().thunks);
  EXPECT_TRUE(a.may_overlap && b.may_overlap);
  EXPECT_EQ(b.id, a.id + 1);
  EXPECT_THAT(b.predecessors, testing::ElementsAre(thunk_of(model, "left", model.plan().thunks).id));

  NamedTensors inputs = random_inputs(text, {{"N", 20000}});
  inputs["k"] = i64({}, {5});
  for (int call = 0; call < 8; ++call) EXPECT_THAT(model.run(inputs), AreCloseTo(compile_plainly(text).run(inputs)));
}

TEST(SideBySide, TheHeadsOfADetectorAdvanceTogetherInsideABranchToo) {
  const std::string text =
      program_text("%x: f32[1, 16, 10, 10], %y: f32[1, 16, 20, 20], %w: f32[16, 16, 3, 3], %p: bool[]", R"(
    %r, %s = cf.if %p then {
      %a1 = tensor.conv %x, %w {strides = [1, 1]}
      %a2 = tensor.conv %a1, %w {strides = [1, 1]}
      %b1 = tensor.conv %y, %w {strides = [1, 1]}
      %b2 = tensor.conv %b1, %w {strides = [1, 1]}
      cf.yield %a2, %b2
    } else { cf.yield %x, %y }
    cf.return %r, %s)");
  const Executable model = compile(text, kCpuBackends, {.threads = 2});
  int64_t second_lanes = 0;
  walk(model.program().body(),
       [&](const Operation& op) { second_lanes += op.is("tensor.conv") && lane_of(*op.parent()) > 0; });
  EXPECT_EQ(second_lanes, 2);

  NamedTensors inputs = random_inputs(text, {});
  inputs["p"] = Tensor::of_ints(DType::Bool, {}, {1});
  const std::vector<Tensor> first = model.run(inputs);
  EXPECT_THAT(first, AreCloseTo(compile_plainly(text).run(inputs), {1e-3, 1e-3}));
  for (int call = 0; call < 8; ++call) EXPECT_THAT(model.run(inputs), AreCloseTo(first, kExact));
}

TEST(Schedule, ConsumesALargeValueBeforeItMakesTheNext) {
  const std::string text = program_text("%x: f32[N, 1], %y: f32[1, N]", R"(
    %a = tensor.matmul %x, %y
    %b = tensor.matmul %y, %x {transpose_left = true, transpose_right = true}
    %c = tensor.matmul %a, %x
    %d = tensor.matmul %b, %x
    cf.return %c, %d)");
  const auto shares_a_buffer = [&](const Strings& disabled) {
    const Executable model = compile(text, kCpuBackends, {.disabled_passes = disabled});
    const NamedTensors inputs = random_inputs(text, {{"N", 40}});
    EXPECT_THAT(model.run(inputs), AreCloseTo(compile_plainly(text).run(inputs)));
    return thunk_of(model, "a", model.plan().thunks).results[0].buffer ==
           thunk_of(model, "b", model.plan().thunks).results[0].buffer;
  };
  EXPECT_TRUE(shares_a_buffer({}));
  EXPECT_FALSE(shares_a_buffer({"schedule"}));
}

}  // namespace
}  // namespace pirogue::test
