// The loop-level IR: its checks, its simplifier and its schedules.

#include <gmock/gmock.h>

#include "dialects/expr/transforms/schedule.h"
#include "dialects/expr/transforms/simplify.h"
#include "kernels/reference/loop_evaluator.h"
#include "pir/printer.h"
#include "tests/support/matchers.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::Contains;
using testing::Not;

/// `body` runs for each %i below %rows and %j below %columns.
std::string nest(const std::string& body) {
  return R"(pir 1
    program(%x: f32[*], %y: f32[*]) -> () {
      %zero = expr.constant {value = dense<i64[], [0]>}
      %rows = expr.size {index = 0}
      %columns = expr.size {index = 1}
      expr.for %zero, %rows do(%i: i64) {
        expr.for %zero, %columns do(%j: i64) {
          %start = expr.mul %i, %columns
          %flat = expr.add %start, %j
          )" +
         body + R"(
          expr.yield
        }
        expr.yield
      }
      expr.yield
    })";
}

/// Copies x at %at, which `index` defines, to y at %flat.
std::string copying(const std::string& index, const std::string& at = "%at") {
  return nest(fmt::format("{}\n%v = expr.load %x, {}\nexpr.store %y, %flat, %v", index, at));
}

std::string simplified(const std::string& text) {
  return print_structure(after_passes(text, {"simplify-loops"}).body());
}

expr::Loop outer_loop(const Program& kernel) { return expr::loops_in(kernel.body()).front(); }

TEST(While, RunsUntilItYieldsFalseOrReturns) {
  const std::string text = R"(pir 1
    program(%y: i64[*], %flag: u8[*]) -> () {
      %zero = expr.constant {value = dense<i64[], [0]>}
      %one = expr.constant {value = dense<i64[], [1]>}
      %count = expr.size {index = 0}
      %i = expr.alloca {dtype = i64, count = 1}
      expr.store %i, %zero, %zero
      expr.while do {
        %byte = expr.poll %flag
        %stops = expr.cast %byte {to = bool}
        expr.if %stops then {
          expr.return
          expr.yield
        } else { expr.yield }
        %old = expr.load %i, %zero
        %new = expr.add %old, %one
        expr.store %i, %zero, %new
        %again = expr.lt %new, %count
        expr.yield %again
      }
      %trips = expr.load %i, %zero
      expr.store %y, %zero, %trips
      expr.yield
    })";
  Program kernel = parse_text(text);
  const LoopFunction generated = engine_with(kCpuBackends).registry().loop_compiler("llvm")(kernel);
  for (const int64_t stops : {0, 1}) {
    const Tensor evaluated = i64({1}, {-1}), compiled = i64({1}, {-1}), flag = Tensor::of_ints(DType::U8, {1}, {stops});
    const Ints sizes = {5};
    reference::evaluate_loops(kernel, {evaluated, flag}, sizes);
    generated(std::array<void*, 2>{compiled.data(), flag.data()}.data(), sizes.data());
    EXPECT_EQ(evaluated.ints(), Ints{stops ? -1 : 5});
    EXPECT_EQ(compiled.ints(), evaluated.ints());
  }
}

TEST(SimplifyLoops, GivesEqualPolynomialsOneForm) {
  EXPECT_EQ(simplified(copying(R"(
    %a = expr.add %columns, %j
    %b = expr.mul %a, %i
    %c = expr.mul %j, %i
    %d = expr.sub %j, %c
    %at = expr.add %d, %b)")),
            simplified(copying("", "%flat")));
}

TEST(SimplifyLoops, UsesTheRangesOfCounters) {
  EXPECT_EQ(simplified(copying("%at = expr.div %flat, %columns")), simplified(copying("", "%i")));
  EXPECT_EQ(simplified(copying("%at = expr.rem %flat, %columns")), simplified(copying("", "%j")));
  EXPECT_EQ(simplified(copying("%at = expr.min %j, %columns")), simplified(copying("", "%j")));
  EXPECT_EQ(simplified(copying("%at = expr.max %flat, %zero")), simplified(copying("", "%flat")));
}

TEST(SimplifyLoops, LeavesWhatMayBeNegativeOrLarger) {
  EXPECT_THAT(op_names(after_passes(copying("%d = expr.sub %j, %i\n%at = expr.rem %d, %columns"), {"simplify-loops"})),
              Contains("expr.rem"));
  EXPECT_NE(simplified(copying("%at = expr.min %j, %rows")), simplified(copying("", "%j")));
}

TEST(SimplifyLoops, LeavesFloatsAlone) {
  const Program kernel = after_passes(nest(R"(
    %v = expr.load %x, %flat
    %none = expr.constant {value = dense<f32[], [0]>}
    %a = expr.add %v, %none
    %b = expr.sub %a, %a
    expr.store %y, %flat, %b)"),
                                      {"simplify-loops"});
  const Tensor y = f32({2}, {1, 1});
  reference::evaluate_loops(kernel, {f32({2}, {INFINITY, 3}), y}, {1, 2});
  EXPECT_THAT(y, IsCloseTo(f32({2}, {NAN, 0})));
}

TEST(Schedules, ADenseNestMergesWithNoDivision) {
  const Program dense = parse_text(copying("", "%flat"));
  ASSERT_TRUE(expr::is_free_to_merge(outer_loop(dense)));
  expr::merge(outer_loop(dense));
  expr::simplify_loops(dense.body());
  EXPECT_THAT(op_names(dense), Not(Contains(testing::AnyOf("expr.div", "expr.rem"))));
  EXPECT_FALSE(expr::is_free_to_merge(outer_loop(parse_text(copying("", "%j")))));
}

TEST(Schedules, AShareDoesOnlyItsOwnTrips) {
  const Program kernel = parse_text(copying("", "%flat"));
  Builder b(outer_loop(kernel).op());
  Value* part = expr::index(b, 1);
  expr::parallelize(outer_loop(kernel), part, expr::index(b, 3));
  const Tensor y = f32({6}, Floats(6, 0));
  reference::evaluate_loops(kernel, {counting({6}), y}, {6, 1});
  EXPECT_THAT(y, IsCloseTo(f32({6}, {0, 0, 3, 4, 0, 0})));
}

TEST(Schedules, ALoopIsCutWhereItsBranchTurns) {
  const std::string text = copying(R"(
    %early = expr.lt %flat, %rows
    %at = expr.if %early then { expr.yield %zero } else { expr.yield %flat })");
  const Program kernel = after_passes(text, {"simplify-loops"});
  EXPECT_EQ(expr::cut_at_branches(expr::loops_in(outer_loop(kernel).body()).front()).size(), 2);
  EXPECT_THAT(op_names(kernel), Not(Contains("expr.if")));
  // The turn lies after the first row, within the second, and before the third.
  const Tensor y = f32({6}, Floats(6, 0));
  reference::evaluate_loops(kernel, {counting({6}), y}, {3, 2});
  EXPECT_THAT(y, IsCloseTo(f32({6}, {1, 1, 1, 4, 5, 6})));
}

TEST(Schedules, ALoopIsNotCutAtABoundThatMoves) {
  const Program kernel = parse_text(copying(R"(
    %early = expr.lt %j, %flat
    %at = expr.if %early then { expr.yield %zero } else { expr.yield %flat })"));
  EXPECT_EQ(expr::cut_at_branches(expr::loops_in(outer_loop(kernel).body()).front()).size(), 1);
}

TEST(Schedules, RefuseANestThatIsNotPerfect) {
  const Program kernel = parse_text(copying("", "%flat"));
  EXPECT_THAT([&] { expr::reorder(expr::loops_in(outer_loop(kernel).body()).front()); },
              FailsWith("not nested perfectly"));
}

TEST(Loops, ACloneIsDeepAndSharesWhatIsOutside) {
  const Program kernel = parse_text(copying("", "%flat"));
  const expr::Loop original = outer_loop(kernel);
  const std::string before = print_structure(kernel.body());
  ValueMap map;
  const expr::Loop copy(Builder(kernel.body().terminator()).clone(original.op(), map));
  const expr::Loop inner = expr::loops_in(copy.body()).front();
  EXPECT_EQ(inner.end(), expr::loops_in(original.body()).front().end());
  inner.body().terminator().previous()->erase();
  copy.op().erase();
  EXPECT_EQ(print_structure(kernel.body()), before);
}

TEST(Loops, TheStructureIgnoresNamesAlone) {
  const auto structure = [](const std::string& name, const std::string& op) {
    return print_structure(parse_text(copying(fmt::format("{} = expr.{} %i, %j", name, op), name)).body());
  };
  EXPECT_EQ(structure("%first", "min"), structure("%second", "min"));
  EXPECT_NE(structure("%first", "min"), structure("%first", "max"));
}

TEST(Loops, IllFormedOnesAreRefused) {
  const std::pair<const char*, const char*> rows[] = {
      {"expr.store %y, %flat, %flat", "operand 2 must be f32"},
      {"%v = expr.load %flat, %flat", "operand 0 must be a"},
      {"%h = expr.cast %j {to = f16}\n%v = expr.neg %h", "must be cast to f32"},
      {"%f = expr.cast %j {to = f64}\n%v = expr.call %f {callee = \"system\"}", "there is no function"},
      {"%v = expr.splat %j {lanes = 3}\n%w = expr.reduce %v {with = \"add\"}", "power of two"},
      {"%v = expr.splat %j {lanes = 2}\n%w = expr.shuffle %v {perm = [0, 2]}", "cannot shuffle"},
      {"%v = expr.splat %j {lanes = 2}\n%w = expr.shuffle %v {perm = [0]}", "cannot shuffle"},
      {"%v = expr.splat %j {lanes = 2}\nexpr.prefetch %y, %v", "operand 1 must be i64"},
  };
  for (const auto& row : rows) EXPECT_THAT([&] { parse_text(nest(row.first)); }, FailsWith(row.second));
}

TEST(Loops, TheEvaluatorStaysInsideItsBuffers) {
  const Program kernel = parse_text(copying("", "%flat"));
  EXPECT_THAT([&] { reference::evaluate_loops(kernel, {counting({5}), counting({6})}, {2, 3}); },
              FailsWith("expr.load at 5"));
}

TEST(Loops, AreNoModel) {
  EXPECT_THAT([] { compile(copying("", "%flat")); }, FailsWith("expr."));
  EXPECT_THAT([] { compile(program_text("%x: f32[]", "%y = expr.neg %x\ncf.return %y")); }, FailsWith("expr.neg"));
}

}  // namespace
}  // namespace pirogue::test
