#include <gmock/gmock.h>

#include "tests/support/legacy_model.h"
#include "tests/support/matchers.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"
#include "translator/load.h"

namespace pirogue::test {
namespace {

using testing::ElementsAre;

using enum DType;

class LegacyFlow : public testing::Test {
 protected:
  Executable saved() const { return {load(context(), model.save(folder)), engine_with(kReference).registry()}; }

  TempFolder folder;
  LegacyModel model;
};

TEST_F(LegacyFlow, SelectOutputWritesOnlyTheChosenVariable) {
  model.feed("x", F32, {-1}).feed("mask", I32, {1}, 1);
  model.fill("a", F32, -1).fill("b", F32, -2).fill("c", F32, -3);
  model.op("select_output", {{"X", {"x"}}, {"Mask", {"mask"}}}, {{"Out", {"a", "b", "c"}}});
  model.fetch("a").fetch("b", 1).fetch("c", 2);
  const auto run = [&](int64_t mask) { return saved().run({{"x", counting({2})}, {"mask", i32({1}, {mask})}}); };
  EXPECT_THAT(run(0), AreCloseTo({counting({2}), f32({1}, {-2}), f32({1}, {-3})}));
  EXPECT_THAT(run(2), AreCloseTo({f32({1}, {-1}), f32({1}, {-2}), counting({2})}));
}

TEST_F(LegacyFlow, SelectOutputAndSelectInputRouteAValueThroughOneBranch) {
  model.feed("x", F32, {-1}).feed("p", Bool, {1}, 1);
  model.var("mask", I32, {1}).apply("cast", {"p"}, "mask", {{"out_dtype", 2}});
  model.op("select_output", {{"X", {"x"}}, {"Mask", {"mask"}}}, {{"Out", {"no", "yes"}}});
  model.with_sub_block("conditional_block_infer", {{"Cond", {"p"}}}, {}, {{"is_scalar_condition", true}})
      .apply("scale", {"yes"}, "yes", {{"scale", 10.0}});
  model.op("select_input", {{"X", {"no", "yes"}}, {"Mask", {"mask"}}}, {{"Out", {"y"}}});
  model.fetch("y");
  EXPECT_THAT(op_names(load(context(), model.save(folder))), ElementsAre("cf.if", "paddle.scale"));
  EXPECT_THAT(saved().run({{"x", counting({2})}, {"p", bools({1}, {1})}}), AreCloseTo({f32({2}, {10, 20})}));
  EXPECT_THAT(saved().run({{"x", counting({2})}, {"p", bools({1}, {0})}}), AreCloseTo({counting({2})}));
}

TEST_F(LegacyFlow, ABlockWithNoScalarConditionRunsIfItsInputsHaveElements) {
  model.feed("x", F32, {-1}).fill("y", F32, 7);
  model.with_sub_block("conditional_block_infer", {{"Input", {"x"}}}).apply("assign", {"x"}, "y");
  model.fetch("y");
  EXPECT_THAT(saved().run({{"x", counting({2})}}), AreCloseTo({counting({2})}));
  EXPECT_THAT(saved().run({{"x", counting({0})}}), AreCloseTo({f32({1}, {7})}));
}

TEST_F(LegacyFlow, PylayerRunsItsForwardBlockAndIgnoresTheOther) {
  model.feed("x", F32, {-1});
  model.with_sub_block("pylayer", {{"Input", {"x"}}}, {{"Out", {"y"}}})
      .apply("square", {"x"}, "inner")
      .apply("assign", {"inner"}, "y");
  model.unused_block().apply("square_grad", {"y"}, "x@GRAD");
  model.fetch("y");
  EXPECT_THAT(saved().run({{"x", counting({3})}}), AreCloseTo({f32({3}, {1, 4, 9})}));
}

TEST_F(LegacyFlow, RecurrentScansBackwardsAndStacksInPlace) {
  model.feed("x", F32, {-1, 2}).feed("start", F32, {2}, 1);
  model
      .with_sub_block("recurrent", {{"inputs", {"x"}}, {"initial_states", {"start"}}}, {{"outputs", {"sum"}}},
                      {{"ex_states", Strings{"before"}}, {"states", Strings{"sum"}}, {"reverse", true}})
      .var("before", F32, {2})
      .apply("elementwise_add", {"before", "x"}, "sum");
  model.fetch("sum");
  EXPECT_THAT(saved().run({{"x", counting({3, 2})}, {"start", f32({2}, {100, 0})}}),
              AreCloseTo({f32({3, 2}, {109, 12, 108, 10, 105, 6})}));
}

TEST_F(LegacyFlow, ArraysAreWrittenReadSlicedAndJoined) {
  model.feed("x", F32, {-1}).feed("n", I64, {1}, 1);
  model.array("items").array("rest").var("go", Bool, {1}).fill("i", I64, 0).apply("less_than", {"i", "n"}, "go");
  model.while_loop("go")
      .apply("scale", {"x"}, "x", {{"scale", 2.0}})
      .op("write_to_array", {{"X", {"x"}}, {"I", {"i"}}}, {{"Out", {"items"}}})
      .apply("lod_array_length", {"items"}, "i")
      .apply("less_than", {"i", "n"}, "go");
  model.fill("zero", I64, 0).op("read_from_array", {{"X", {"items"}}, {"I", {"zero"}}}, {{"Out", {"first"}}});
  model.op("slice", {{"Input", {"items"}}}, {{"Out", {"rest"}}},
           {{"axes", Ints{0}}, {"starts", Ints{1}}, {"ends", Ints{100}}});
  model.op("tensor_array_to_tensor", {{"X", {"rest"}}}, {{"Out", {"joined"}}, {"OutIndex", {"sizes"}}});
  model.fetch("first").fetch("joined", 1).fetch("sizes", 2);
  EXPECT_THAT(saved().run({{"x", counting({2})}, {"n", i64({1}, {3})}}),
              AreCloseTo({f32({2}, {2, 4}), f32({4}, {4, 8, 8, 16}), i32({2}, {2, 2})}));
}

}  // namespace
}  // namespace pirogue::test
