#include <gmock/gmock.h>

#include <random>

#include "dialects/tensor/op_views.h"
#include "pir/builder.h"
#include "pir/match.h"
#include "pir/rewriter.h"
#include "pir/verifier.h"
#include "pir/walk.h"
#include "tests/support/matchers.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

Program chain() {
  return parse_text(program_text("%x: f32[N], %y: f32[N]", R"(
    %a = tensor.exp %x
    %b = tensor.add %a, %a
    %c = tensor.sin %b
    cf.return %c)"));
}

Program branching() {
  return parse_text(program_text("%x: f32[N], %y: f32[N], %p: bool[]", R"(
    %r = cf.if %p then {
      %inner = tensor.add %x, %y
      cf.yield %inner
    } else { cf.yield %x }
    cf.return %r)"));
}

Operation& producer_of(const Program& program, const char* name) { return *value_named(program, name)->producer(); }

TEST(UseList, HasAnEntryForEachOperand) {
  const Program program = chain();
  EXPECT_THAT(value_named(program, "a")->uses(), SizeIs(2));
  EXPECT_EQ(value_named(program, "a")->sole_user(), nullptr);
  producer_of(program, "b").set_operand(0, value_named(program, "y"));
  ASSERT_THAT(value_named(program, "a")->uses(), SizeIs(1));
  EXPECT_EQ(value_named(program, "a")->uses()[0].index, 1);
  EXPECT_EQ(value_named(program, "y")->sole_user(), &producer_of(program, "b"));
}

TEST(UseList, FollowsReplacingAndErasing) {
  const Program program = chain();
  Value *a = value_named(program, "a"), *y = value_named(program, "y");
  a->replace_uses_with(y);
  EXPECT_THAT(producer_of(program, "b").operands(), ElementsAre(y, y));
  EXPECT_THAT(a->uses(), IsEmpty());
  a->producer()->erase();
  EXPECT_THAT(value_named(program, "x")->uses(), IsEmpty());
}

TEST(Operation, KnowsItsOrderAfterAMove) {
  const Program program = chain();
  Operation &a = producer_of(program, "a"), &c = producer_of(program, "c");
  EXPECT_TRUE(a.is_before(c));
  c.move_before(a);
  EXPECT_FALSE(a.is_before(c));
}

TEST(Operation, CapturesEachOuterValueOnce) {
  const Program program = branching();
  EXPECT_THAT(captured_values(producer_of(program, "r")), ElementsAre(program.inputs()[0], program.inputs()[1]));
}

TEST(Builder, LeavesNothingOfAnOpThatFails) {
  const Program program = chain();
  const std::string before = text_of(program);
  Builder b(program.body().terminator());
  EXPECT_THAT([&] { b("tensor.not", {program.inputs()[1]}); }, FailsWith("does not take f32"));
  EXPECT_EQ(text_of(program), before);
  EXPECT_THAT(program.inputs()[1]->uses(), IsEmpty());
}

TEST(Clone, CopiesRegionsAndSharesOuterValues) {
  const Program program = branching();
  Operation& original = producer_of(program, "r");
  ValueMap map;
  const Operation& copy = Builder(program.body().terminator()).clone(original, map);
  Operation& inner = copy.region(0).front();
  EXPECT_NE(&inner, &original.region(0).front());
  EXPECT_EQ(copy.region(0).terminator().operand(0), inner.result());
  EXPECT_THAT(inner.operands(), ElementsAre(program.inputs()[0], program.inputs()[1]));
  EXPECT_EQ(map(original.result()), copy.result());

  original.result()->replace_uses_with(copy.result());
  original.erase();
  EXPECT_NO_THROW(verify(program));
}

TEST(Clone, ReadsOperandsThroughTheMap) {
  const Program program = branching();
  ValueMap map;
  map.set(program.inputs()[0], program.inputs()[1]);
  const Operation& copy = Builder(program.body().terminator()).clone(producer_of(program, "r"), map);
  EXPECT_THAT(captured_values(copy), ElementsAre(program.inputs()[1]));
}

TEST(Rewriter, PassesOnTheNameAndErasesDeadProducers) {
  const Program program = chain();
  EXPECT_TRUE(rewrite(program.body(), [&](Rewriter& b, Operation& op) {
    return op.is("tensor.sin") && b.replace(b("tensor.cos", {program.inputs()[1]}));
  }));
  EXPECT_THAT(op_names(program), ElementsAre("tensor.cos"));
  EXPECT_EQ(program.outputs()[0]->name(), "c");
}

TEST(Rewriter, EntersRegionsUnlessTheyAreSealed) {
  const Pattern drop_add = [](Rewriter& b, Operation& op) {
    return op.name().ends_with(".add") && b.replace(op.operand(0));
  };
  EXPECT_TRUE(rewrite(branching().body(), drop_add));
  EXPECT_FALSE(rewrite(at_stage(text_of(branching()), Stage::Kernel).body(), drop_add));
}

TEST(Rewriter, EndsAPatternThatCycles) {
  const Program program = chain();
  EXPECT_TRUE(rewrite(program.body(), [](Rewriter& b, Operation& op) {
    return op.is("tensor.sin") && b.replace(b("tensor.sin", op.operands()));
  }));
  EXPECT_EQ(structure_of(program), structure_of(chain()));
}

TEST(Rewriter, TriesAPatternOnlyOnItsRootAndVisitsNewOpsNext) {
  const Program program = chain();
  Strings visited;
  const auto replace_by = [&](const char* name) {
    return [&visited, name](Rewriter& b, Operation& op) {
      visited.push_back(op.name());
      return b.replace(b(name, op.operands()));
    };
  };
  EXPECT_TRUE(apply_patterns(program.body(), {{tensor::kSinOp, replace_by("tensor.cos")},
                                              {tensor::kExpOp, replace_by("tensor.log")},
                                              {tensor::kLogOp, replace_by("tensor.abs")}}));
  EXPECT_THAT(visited, ElementsAre("tensor.exp", "tensor.log", "tensor.sin"));
  EXPECT_THAT(op_names(program), ElementsAre("tensor.abs", "tensor.add", "tensor.cos"));
}

TEST(Rewriter, NamesTheRootInAnErrorThatFollowsItsReplacement) {
  const Pattern faulty = [](Rewriter& b, Operation& op) -> bool {
    b.replace(op.operand(0));
    fail("too late");
  };
  EXPECT_THAT([&] { apply_patterns(chain().body(), {{tensor::kSinOp, faulty}}); },
              FailsWith("tensor.sin -> c: too late"));
}

TEST(Match, CapturesAndComparesOperandsInEitherOrder) {
  using namespace match;
  const Program program = parse_text(program_text("%x: f32[N], %y: f32[N]", R"(
    %gate = tensor.sigmoid %x
    %silu = tensor.mul %gate, %x
    %other = tensor.mul %y, %gate
    cf.return %silu, %other)"));
  Value *x = nullptr, *silu = value_named(program, "silu");
  const auto gate = op(tensor::kSigmoidOp, same(x));
  EXPECT_TRUE(commutative(tensor::kMulOp, capture(x), gate)(silu));
  EXPECT_EQ(x, program.inputs()[0]);
  EXPECT_FALSE(op(tensor::kMulOp, capture(x), gate)(silu));
  EXPECT_FALSE(commutative(tensor::kMulOp, capture(x), one_use(gate))(silu));
  EXPECT_FALSE(commutative(tensor::kMulOp, capture(x), gate)(value_named(program, "other")));
  EXPECT_FALSE(op(tensor::kMulOp, any)(silu));
}

TEST(OpView, NamesTheOperandsAndAttributesOfItsOpAlone) {
  const Program program = parse_text(program_text("%x: f32[2, 3], %y: f32[4, 3]", R"(
    %a = tensor.matmul %x, %y {transpose_right = true}
    cf.return %a)"));
  const auto matmul = tensor::MatmulOp::cast(producer_of(program, "a"));
  EXPECT_EQ(matmul.right(), program.inputs()[1]);
  EXPECT_TRUE(matmul.transpose_right());
  EXPECT_FALSE(tensor::MatmulOp::producer_of(matmul.left()));
  EXPECT_FALSE(LoopOp::dyn_cast(&*matmul));
  EXPECT_THAT([&] { tensor::ConvOp::cast(*matmul); }, FailsWith("did not expect tensor.matmul"));
}

TEST(Verifier, FindsAUseBeforeItsDefinition) {
  const Program program = chain();
  producer_of(program, "c").move_before(producer_of(program, "b"));
  EXPECT_THAT([&] { verify(program); }, FailsWith("tensor.sin -> c: operand 0 is not defined before this op"));
}

TEST(Verifier, FindsAValueThatLeavesItsRegion) {
  const Program program = branching();
  program.body().terminator().set_operand(0, value_named(program, "inner"));
  EXPECT_THAT([&] { verify(program); }, FailsWith("operand 0 is not defined"));
}

TEST(Verifier, FindsAWrongResultType) {
  const Program program = chain();
  value_named(program, "c")->set_facts({Type::unranked(DType::I32)});
  EXPECT_THAT([&] { verify(program); }, FailsWith("result 0 is f32[N], not i32[*]"));
}

TEST(Verifier, WantsOneTerminatorAtTheEnd) {
  const Program program = chain();
  Operation& early = Builder(producer_of(program, "a")).create("cf.return", {});
  EXPECT_THAT([&] { verify(program); }, FailsWith("must be the last op"));
  early.erase();
  program.body().terminator().erase();
  EXPECT_THAT([&] { verify(program); }, FailsWith("does not end in a terminator"));
}

void check_order_through_changes(uint64_t seed) {
  Block block(context());
  std::mt19937_64 random(seed);
  const auto add = [&](Operation* before) {
    return &block.insert(before, context().op("tensor.constant"), {},
                         {{"value", Tensor::of_ints(DType::I64, {}, {0})}});
  };
  std::vector<Operation*> ops = {add(nullptr)};
  for (int change = 0; change < 600; ++change) {
    // Mostly at one place, so that its numbers run out.
    Operation* place = ops[random() % 3 > 0 ? 0 : random() % ops.size()];
    Operation* op = change % 5 == 4 ? ops[random() % ops.size()] : ops.emplace_back(add(place));
    if (change % 10 == 4 && op != place) op->move_before(*place);
    if (change % 10 == 9) op->move_to_end(block);
    if (change % 7 == 0) continue;
    const std::vector<Operation*> listed = block.snapshot();
    for (size_t i = 1; i < listed.size(); ++i) ASSERT_TRUE(listed[i - 1]->is_before(*listed[i])) << change;
  }
}

TEST(Blocks, KnowTheOrderOfTheirOpsThroughAnyChanges) {
  for (uint64_t seed = 0; seed < 3; ++seed) check_order_through_changes(seed);
}

}  // namespace
}  // namespace pirogue::test
