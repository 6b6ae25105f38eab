#include <gmock/gmock.h>

#include <set>

#include "executor/passes/bufferize.h"
#include "executor/passes/schedule.h"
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
  EXPECT_EQ(lane_of(*op("picked")), 0);
  const MemoryPlan plan(program);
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

}  // namespace
}  // namespace pirogue::test
