#include <gmock/gmock.h>

#include "tests/support/matchers.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Not;

/// Carries %x as %h, for as many trips as `bound` defines %n to be. `body` defines %next.
std::string loop(const std::string& body, const std::string& bound = "%n = tensor.neg %m",
                 const std::string& start = "%x", const std::string& type = "f32[N]") {
  return program_text("%x: f32[N], %w: f32[M], %m: i64[]", fmt::format(R"(
    %zero = tensor.constant {{value = dense<i64[], [0]>}}
    %one = tensor.constant {{value = dense<i64[], [1]>}}
    %pair = tensor.constant {{value = dense<f32[2], [1, 2]>}}
    {}
    %enter = tensor.less %zero, %n
    %trips, %y = cf.while %enter, %zero, {} do(%i: i64[], %h: {}) {{
      {}
      %j = tensor.add %i, %one
      %again = tensor.less %j, %n
      cf.yield %again, %j, %next
    }}
    cf.return %y)",
                                                                       bound, start, type, body));
}

std::string times(int64_t trips) { return constant_line("n", i64({}, {trips})); }

std::string owner_of(const Program& program, std::string_view value) {
  const Operation* owner = value_named(program, value)->block()->parent();
  return owner ? owner->name() : "program";
}

TEST(HoistInvariants, MovesWhatCannotFailStraightOut) {
  const Program program =
      after_passes(loop("%e = tensor.exp %x\n%k = tensor.mul %e, %x\n%next = tensor.add %h, %k"), {"hoist-invariants"});
  EXPECT_EQ(owner_of(program, "k"), "program");
  EXPECT_EQ(owner_of(program, "next"), "cf.while");
  EXPECT_THAT(op_names(program), Not(Contains("cf.if")));
}

TEST(HoistInvariants, KeepsWhatMayFailBehindTheLoopsCondition) {
  const std::string text = loop("%k = tensor.gather %w, %m\n%next = tensor.add %h, %k");
  EXPECT_EQ(owner_of(after_passes(text, {"hoist-invariants"}), "k"), "cf.if");
  const Executable model = compile(text);
  const auto run = [&](int64_t m) {
    return model.run({{"x", counting({2})}, {"w", counting({3})}, {"m", i64({}, {m})}});
  };
  EXPECT_THAT(run(7), AreCloseTo({counting({2})}));
  EXPECT_THAT(run(-2), AreCloseTo({f32({2}, {5, 6})}));
  EXPECT_THAT([&] { run(-7); }, FailsWith("index -7 is out of range"));
}

TEST(HoistInvariants, NeedsNoGuardForALoopThatSurelyRuns) {
  const std::string text = loop("%k = tensor.gather %w, %m\n%next = tensor.add %h, %k", times(9));
  EXPECT_EQ(owner_of(after_passes(text, {"fold-constants", "hoist-invariants"}), "k"), "program");
}

TEST(HoistInvariants, LeavesWhatABranchInTheBodyGuards) {
  const std::string text = loop(R"(
    %late = tensor.less %one, %i
    %next = cf.if %late then {
      %k = tensor.gather %w, %m
      %sum = tensor.add %h, %k
      cf.yield %sum
    } else { cf.yield %h })");
  EXPECT_EQ(structure_of(after_passes(text, {"hoist-invariants"})), structure_of(text));
}

TEST(SimplifyLoops, DropsCarriesThatAreUnchangedOrDead) {
  const Program program = after_passes(program_text("%x: f32[N], %y: f32[N], %p: bool[]", R"(
    %a, %b, %c, %d = cf.while %p, %x, %y, %x, %x do(%same: f32[N], %reset: f32[N], %dead: f32[N], %live: f32[N]) {
      %unread = tensor.exp %dead
      %sum = tensor.add %same, %reset
      %next = tensor.mul %live, %sum
      cf.yield %p, %same, %y, %unread, %next
    }
    cf.return %a, %b, %d)"),
                                       {"simplify", "dce"});
  EXPECT_THAT(op_names(program), ElementsAre("cf.while", "tensor.add", "tensor.mul"));
  EXPECT_EQ(value_named(program, "d")->producer()->results().size(), 1);
  EXPECT_EQ(program.outputs()[1], program.inputs()[1]);
}

TEST(SimplifyLoops, JoinsCarriesThatAreYieldedOneValueIfATripIsSure) {
  const auto carries_after = [](const std::string& condition) {
    const Program program = after_passes(program_text("%x: f32[N], %y: f32[N], %p: bool[]", fmt::format(R"(
      %true = tensor.constant {{value = dense<bool[], [1]>}}
      %a, %b = cf.while {}, %x, %y do(%unread: f32[N], %read: f32[N]) {{
        %next = tensor.exp %read
        cf.yield %p, %next, %next
      }}
      cf.return %a, %b)",
                                                                                                        condition)),
                                         {"simplify", "dce"});
    return program.outputs()[0]->producer()->results().size();
  };
  EXPECT_EQ(carries_after("%true"), 1);
  EXPECT_EQ(carries_after("%p"), 2);
}

TEST(SimplifyLoops, KeepsACarryThatIsSetToAnotherOuterValue) {
  const std::string text = loop("%next = tensor.exp %w", "%n = tensor.neg %m", "%x", "f32[?]");
  EXPECT_THAT(op_names(at_stage(text, Stage::Tensor)), Contains("cf.while"));
}

TEST(SimplifyLoops, RemovesALoopThatNeverStarts) {
  EXPECT_THAT(op_names(at_stage(loop("%next = tensor.exp %h", times(0)), Stage::Tensor)), ElementsAre());
}

TEST(UnrollLoops, CopiesAShortBodyAFewTimes) {
  EXPECT_THAT(op_names(at_stage(loop("%next = tensor.exp %h", times(3)), Stage::Tensor)),
              ElementsAre("tensor.exp", "tensor.exp", "tensor.exp"));
}

TEST(UnrollLoops, LeavesManyTripsAndLongBodies) {
  EXPECT_THAT(op_names(at_stage(loop("%next = tensor.exp %h", times(5)), Stage::Tensor)), Contains("cf.while"));
  std::string body = "%v0 = tensor.exp %h\n";
  for (int i = 0; i < 40; ++i) body += fmt::format("%v{} = tensor.sin %v{}\n", i + 1, i);
  EXPECT_THAT(op_names(at_stage(loop(body + "%next = tensor.neg %v40", times(2)), Stage::Tensor)),
              Contains("cf.while"));
}

TEST(RefineTypes, ABranchThatUnrollingShowsToBeWrongFailsOnlyIfItRuns) {
  const Executable model = compile(loop(R"(
    %wanted = tensor.less %i, %m
    %next = cf.if %wanted then {
      %three = tensor.constant {value = dense<i64[1], [3]>}
      %cut = tensor.reshape %h, %three
      cf.yield %cut
    } else {
      %longer = tensor.concat %h, %pair
      cf.yield %longer
    })",
                                        times(2), "%pair", "f32[?]"));
  const auto run = [&](int64_t m) {
    return model.run({{"x", counting({1})}, {"w", counting({1})}, {"m", i64({}, {m})}});
  };
  EXPECT_THAT(run(0), AreCloseTo({f32({6}, {1, 2, 1, 2, 1, 2})}));
  EXPECT_THAT([&] { run(1); }, FailsWith("cannot reshape f32[2] to [3]"));
}

TEST(LoopTypes, ASymbolSurvivesOnlyIfTheBodyKeepsIt) {
  const auto result_of = [](const std::string& body) {
    return after_passes(loop(body, "%n = tensor.neg %m", "%x", "f32[*]"), {"infer-types"}).outputs()[0]->type().str();
  };
  EXPECT_EQ(result_of("%next = tensor.exp %h"), "f32[N]");
  EXPECT_EQ(result_of("%next = tensor.concat %h, %x"), "f32[?]");
  EXPECT_EQ(result_of("%next = tensor.unsqueeze %h {axes = [0]}"), "f32[*]");
}

TEST(EvaluateLoops, ReplacesALoopOfConstantsByItsResults) {
  const Program program = at_stage(loop("%next = tensor.add %h, %h", times(10), "%pair", "f32[2]"), Stage::Tensor);
  ASSERT_THAT(op_names(program), ElementsAre());
  EXPECT_THAT(program.outputs()[0]->constant()->load(), IsCloseTo(f32({2}, {1024, 2048})));
}

TEST(EvaluateLoops, LeavesWhatIsTooLongTooLargeOrFails) {
  for (const std::string& text :
       {loop("%next = tensor.sin %h", times(5000), "%pair", "f32[2]"),
        loop("%next = tensor.concat %h, %h", times(50), "%pair", "f32[?]"),
        loop("%k = tensor.gather %pair, %i\n%next = tensor.add %h, %k", times(9), "%pair", "f32[2]")}) {
    EXPECT_THAT(op_names(at_stage(text, Stage::Tensor)), Contains("cf.while")) << text;
  }
}

}  // namespace
}  // namespace pirogue::test
