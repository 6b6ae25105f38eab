#include <gmock/gmock.h>

#include "tests/support/matchers.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::ElementsAre;

/// The ops outside formulas. The fused program must give what the original does.
Strings fused(const std::string& body) {
  const std::string text = program_text("%x: f32[N, 3], %row: f32[3], %p: bool[]", body);
  const NamedTensors inputs = {{"x", random_tensor({3, 3}, 1)}, {"row", random_tensor({3}, 2)}, {"p", bools({}, {1})}};
  const Program program = after_passes(text, {"fuse-elementwise"});
  EXPECT_THAT(compile_plainly(text_of(program)).run(inputs), AreCloseTo(compile_plainly(text).run(inputs)));
  Strings names = op_names(program);
  std::erase_if(names, [](const std::string& name) { return name.starts_with("expr.") && name != "expr.map"; });
  return names;
}

TEST(FuseElementwise, JoinsADiamond) {
  EXPECT_THAT(fused(R"(
    %a = tensor.add %x, %row
    %b = tensor.exp %a
    %c = tensor.neg %a
    %d = tensor.sub %b, %c
    cf.return %d)"),
              ElementsAre("expr.map"));
}

TEST(FuseElementwise, LeavesOutAValueThatOthersRead) {
  EXPECT_THAT(fused("%a = tensor.exp %x\n%b = tensor.neg %a\ncf.return %a, %b"), ElementsAre("expr.map", "expr.map"));
}

TEST(FuseElementwise, LeavesOutAProducerThatIsBroadcast) {
  EXPECT_THAT(fused("%a = tensor.exp %row\n%b = tensor.add %x, %a\ncf.return %b"), ElementsAre("expr.map", "expr.map"));
}

TEST(FuseElementwise, StopsAtOtherOps) {
  EXPECT_THAT(fused("%a = tensor.exp %x\n%b = tensor.softmax %a\n%c = tensor.neg %b\ncf.return %c"),
              ElementsAre("expr.map", "tensor.softmax", "expr.map"));
}

TEST(FuseElementwise, MovesNothingIntoARegion) {
  EXPECT_THAT(fused(R"(
    %a = tensor.exp %x
    %r = cf.if %p then {
      %b = tensor.neg %a
      cf.yield %b
    } else { cf.yield %x }
    cf.return %r)"),
              ElementsAre("expr.map", "cf.if", "expr.map"));
}

}  // namespace
}  // namespace pirogue::test
