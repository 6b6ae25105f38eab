#include <gmock/gmock.h>

#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::ElementsAre;

std::string after_first_if(const std::string& rest) {
  return program_text("%x: f32[2], %y: f32[2], %p: bool[], %q: bool[]",
                      "%a = cf.if %p then { cf.yield %x } else { cf.yield %y }\n" + rest);
}

Strings merged(const std::string& rest) { return op_names(after_passes(after_first_if(rest), {"merge-branches"})); }

TEST(MergeBranches, ReadsAnEarlierResultAsWhatItsBranchYielded) {
  const std::string text = after_first_if(R"(
    %b = cf.if %p then {
      %e = tensor.exp %a
      cf.yield %e
    } else { cf.yield %a }
    cf.return %b)");
  const std::string expected = program_text("%x: f32[2], %y: f32[2], %p: bool[], %q: bool[]", R"(
    %b = cf.if %p then {
      %e = tensor.exp %x
      cf.yield %e
    } else { cf.yield %y }
    cf.return %b)");
  EXPECT_EQ(structure_of(after_passes(text, {"merge-branches", "dce"})), structure_of(expected));
}

TEST(MergeBranches, MovesPastAReaderOfTheFirst) {
  EXPECT_THAT(merged(R"(
    %e = tensor.exp %a
    %b = cf.if %p then { cf.yield %y } else { cf.yield %x }
    cf.return %b, %e)"),
              ElementsAre("cf.if", "tensor.exp"));
}

TEST(MergeBranches, LeavesIfsWithADependencyBetweenThem) {
  EXPECT_THAT(merged(R"(
    %e = tensor.exp %a
    %b = cf.if %p then { cf.yield %e } else { cf.yield %x }
    cf.return %b)"),
              ElementsAre("cf.if", "tensor.exp", "cf.if"));
}

TEST(MergeBranches, LeavesIfsOnOtherConditions) {
  EXPECT_THAT(merged("%b = cf.if %q then { cf.yield %a } else { cf.yield %x }\ncf.return %b"),
              ElementsAre("cf.if", "cf.if"));
}

}  // namespace
}  // namespace pirogue::test
