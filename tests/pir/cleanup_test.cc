#include "pir/cleanup.h"

#include <gmock/gmock.h>

#include "pir/parser.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::ElementsAre;
using testing::SizeIs;

Program after(const char* pass, const char* body) {
  return after_passes(program_text("%x: f32[2, 2], %y: f32[2, 2], %p: bool[]", body), {pass});
}

TEST(Cse, MergesChainsOfEqualOps) {
  const Program program = after("cse", R"(
    %a = tensor.exp %x
    %b = tensor.exp %x
    %c = tensor.sin %a
    %d = tensor.sin %b
    cf.return %c, %d)");
  EXPECT_THAT(op_names(program), ElementsAre("tensor.exp", "tensor.sin"));
  EXPECT_EQ(program.outputs()[0], program.outputs()[1]);
}

TEST(Cse, KeepsOpsThatDifferInAttributesOrOperandOrder) {
  const Program program = after("cse", R"(
    %a = tensor.softmax %x {axis = 0}
    %b = tensor.softmax %x {axis = 1}
    %c = tensor.sub %x, %y
    %d = tensor.sub %y, %x
    cf.return %a, %b, %c, %d)");
  EXPECT_THAT(op_names(program), SizeIs(4));
}

TEST(Cse, ReusesOuterValuesButNothingOfAnotherBranch) {
  const Program program = after("cse", R"(
    %outer = tensor.exp %x
    %r, %s = cf.if %p then {
      %a = tensor.exp %x
      %b = tensor.sin %x
      cf.yield %a, %b
    } else {
      %c = tensor.sin %x
      cf.yield %c, %c
    }
    %later = tensor.sin %x
    cf.return %outer, %r, %s, %later)");
  EXPECT_THAT(op_names(program), ElementsAre("tensor.exp", "cf.if", "tensor.sin", "tensor.sin", "tensor.sin"));
}

TEST(Dce, RemovesDeadChainsAndBranchResults) {
  const Program program = after("dce", R"(
    %a = tensor.exp %x
    %dead, %live = cf.if %p then {
      %b = tensor.sin %a
      cf.yield %b, %x
    } else { cf.yield %a, %y }
    cf.return %live)");
  EXPECT_THAT(op_names(program), ElementsAre("cf.if"));
  EXPECT_THAT(program.body().front().results(), SizeIs(1));
}

TEST(Dce, RemovesACarryThatFeedsOnlyItself) {
  const Program program = after("dce", R"(
    %dead, %live = cf.while %p, %x, %y do(%a: f32[2, 2], %b: f32[2, 2]) {
      %c = tensor.exp %a
      %d = tensor.sin %b
      cf.yield %p, %c, %d
    }
    cf.return %live)");
  EXPECT_THAT(op_names(program), ElementsAre("cf.while", "tensor.sin"));
  EXPECT_THAT(program.body().front().region().arguments(), SizeIs(1));
}

TEST(Dce, KeepsCarriesThatFeedTheConditionOrALiveCarry) {
  const Program program = after("dce", R"(
    %flag, %source, %live = cf.while %p, %p, %x, %y do(%again: bool[], %a: f32[2, 2], %b: f32[2, 2]) {
      cf.yield %again, %p, %a, %a
    }
    cf.return %live)");
  EXPECT_THAT(program.body().front().results(), SizeIs(3));
}

TEST(Cleanup, LeavesEffectsAlone) {
  Engine engine({.backends = kReference});
  engine.context().add(Dialect{.name = "toy", .ops = {{.name = "toy.log", .operands = 1, .traits = Trait::Effect}}});
  const Program program = parse(engine.context(), program_text("%p: bool[]", R"(
    cf.if %p then {
      toy.log %p
      toy.log %p
      cf.yield
    } else { cf.yield }
    cf.return %p)"));
  eliminate_common_subexpressions(program.body());
  eliminate_dead_code(program.body());
  EXPECT_THAT(op_names(program), ElementsAre("cf.if", "toy.log", "toy.log"));
}

}  // namespace
}  // namespace pirogue::test
