#include <gmock/gmock.h>

#include "tests/support/legacy_model.h"
#include "tests/support/matchers.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"
#include "translator/load.h"

namespace pirogue::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;

using enum DType;

class Legacy : public testing::Test {
 protected:
  Legacy() { model.feed("x", F32, {-1}); }

  static Executable open(const Path& path) { return {load(context(), path), engine_with(kReference).registry()}; }
  Executable saved() const { return open(model.save(folder)); }
  Strings saved_ops() const { return op_names(load(context(), model.save(folder))); }

  /// x * w_2 - w_10. A combined file holds w_10 first.
  void add_weighted_ops() {
    model.weight("w_2", f32({2}, {3, 4})).weight("w_10", f32({2}, {1, 5}));
    model.apply("elementwise_mul", {"x", "w_2"}, "y").apply("elementwise_sub", {"y", "w_10"}, "y");
    model.fetch("y");
  }

  /// As Paddle's `cond`: out = p ? x * 2 : x + 1.
  static void add_cond(LegacyBlock& block, const std::string& out) {
    block.var("yes", F32, {-1}).var("no", F32, {-1}).var("not_p", Bool, {1}).var("mask", I32, {1});
    block.conditional_block("p").apply("scale", {"x"}, "yes", {{"scale", 2.0}});
    block.apply("logical_not", {"p"}, "not_p");
    block.conditional_block("not_p").apply("scale", {"x"}, "no", {{"bias", 1.0}});
    block.apply("cast", {"p"}, "mask", {{"out_dtype", 2}});
    block.op("select_input", {{"X", {"no", "yes"}}, {"Mask", {"mask"}}}, {{"Out", {out}}});
  }

  /// A loop of n trips, whose body has begun by counting i up from 1.
  LegacyBlock add_loop() {
    model.feed("n", I64, {1}, 1).var("go", Bool, {1}).fill("i", I64, 0).apply("less_than", {"i", "n"}, "go");
    return model.while_loop("go").apply("increment", {"i"}, "i").apply("less_than", {"i", "n"}, "go");
  }

  const Tensor x = f32({2}, {1, 2});
  TempFolder folder;
  LegacyModel model;
};

TEST_F(Legacy, ANameMeansItsLatestValue) {
  model.apply("assign", {"x"}, "old").apply("scale", {"x"}, "x", {{"scale", 3.0}});
  model.apply("elementwise_add", {"x", "old"}, "x");
  model.fetch("x").fetch("old", 1);
  EXPECT_THAT(saved().run({{"x", x}}), AreCloseTo({f32({2}, {4, 8}), x}));
}

TEST_F(Legacy, PortsFollowTheirColumnsAndDeclaredSizesAreHints) {
  model.feed("c", F32, {7}, 2).feed("b", F32, {7}, 1).fetch("c", 1).fetch("b", 0);
  const Executable compiled = saved();
  EXPECT_EQ(compiled.program().inputs()[1]->name(), "b");
  EXPECT_THAT(compiled.run({{"x", x}, {"b", counting({3})}, {"c", x}}), AreCloseTo({counting({3}), x}));
}

TEST_F(Legacy, ReadsCombinedWeightsByFileFolderOrStem) {
  add_weighted_ops();
  for (const Path& path : {model.save(folder), folder.path(), folder / "model"}) {
    EXPECT_THAT(open(path).run({{"x", x}}), AreCloseTo({f32({2}, {2, 3})}));
  }
}

TEST_F(Legacy, ReadsAFileForEachWeight) {
  add_weighted_ops();
  model.save_per_variable(folder);
  EXPECT_THAT(open(folder.path()).run({{"x", x}}), AreCloseTo({f32({2}, {2, 3})}));
  std::filesystem::remove(folder / "w_2");
  EXPECT_THAT([&] { open(folder.path()); }, FailsWith("the weight \"w_2\" is missing"));
}

TEST_F(Legacy, CondBecomesOneIf) {
  add_cond(model.feed("p", Bool, {1}, 1), "y");
  model.fetch("y");
  EXPECT_THAT(saved_ops(), ElementsAre("cf.if", "paddle.scale", "paddle.scale"));
  EXPECT_THAT(saved().run({{"x", x}, {"p", bools({1}, {1})}}), AreCloseTo({f32({2}, {2, 4})}));
  EXPECT_THAT(saved().run({{"x", x}, {"p", bools({1}, {0})}}), AreCloseTo({f32({2}, {2, 3})}));
}

TEST_F(Legacy, ASkippedBlockLeavesVariablesAsTheyWere) {
  model.feed("p", Bool, {1}, 1).conditional_block("p").fill("x", F32, 9);
  model.fetch("x");
  EXPECT_THAT(saved().run({{"x", x}, {"p", bools({1}, {0})}}), AreCloseTo({x}));
  EXPECT_THAT(saved().run({{"x", x}, {"p", bools({1}, {1})}}), AreCloseTo({f32({1}, {9})}));
}

TEST_F(Legacy, WhileCarriesWhatItsBodyWrites) {
  model.apply("assign", {"x"}, "total");
  add_loop().apply("elementwise_add", {"total", "x"}, "total");
  model.fetch("total").fetch("i", 1);
  EXPECT_THAT(saved().run({{"x", x}, {"n", i64({1}, {3})}}), AreCloseTo({f32({2}, {4, 8}), i64({1}, {3})}));
  EXPECT_THAT(saved().run({{"x", x}, {"n", i64({1}, {0})}}), AreCloseTo({x, i64({1}, {0})}));
}

TEST_F(Legacy, AnIfInsideAWhile) {
  LegacyBlock body = add_loop();
  body.var("p", Bool, {1}).fill("two", I64, 2).apply("equal", {"i", "two"}, "p");
  add_cond(body, "x");
  model.fetch("x");
  EXPECT_THAT(saved_ops(), AllOf(Contains("cf.while").Times(1), Contains("cf.if").Times(1)));
  EXPECT_THAT(saved().run({{"x", x}, {"n", i64({1}, {3})}}), AreCloseTo({f32({2}, {5, 7})}));
}

TEST_F(Legacy, RefusesFilesThatAreCutAnywhere) {
  add_weighted_ops();
  for (const char* name : {"model.pdmodel", "model.pdiparams"}) {
    const Path path = model.save(folder);
    const std::string whole = folder.read(name);
    for (size_t size = 0; size < whole.size(); ++size) {
      folder.write(name, whole.substr(0, size));
      ASSERT_THAT([&] { open(path); }, FailsWith(name)) << size;
    }
  }
}

TEST_F(Legacy, SaysWhatIsNoModel) {
  EXPECT_THAT([&] { open(folder.path()); }, FailsWith("holds no model"));
  EXPECT_THAT([&] { open(folder / "absent"); }, FailsWith("no such file or folder"));
  EXPECT_THAT([&] { open(folder.write("m", "<html>")); }, FailsWith("this is an HTML page"));
  EXPECT_THAT([&] { open(folder.write("m", "some text")); }, FailsWith("this is not a model"));
  EXPECT_THAT([&] { open(folder.write("m", saved_tensor(x))); }, FailsWith("looks like a file of weights"));
  EXPECT_THAT([&] { open(folder.write("m", "version https://git-lfs.github.com")); }, FailsWith("Git LFS pointer"));
}

TEST_F(Legacy, RefusesWeightsThatAreMissingOrDoNotFit) {
  add_weighted_ops();
  const Path path = folder.write("model.pdmodel", model.program_bytes());
  EXPECT_THAT([&] { open(path); }, FailsWith("the weights are missing"));
  folder.write("model.pdiparams", saved_tensor(x) + saved_tensor(counting({3})));
  EXPECT_THAT([&] { open(path); }, FailsWith("\"w_2\": the program declares f32[2], but the file holds f32[3]"));
  folder.write("model.pdiparams", model.combined_weight_bytes() + saved_tensor(x));
  EXPECT_THAT([&] { open(path); }, FailsWith("left over"));
}

TEST_F(Legacy, ListsEveryUnsupportedOpAtOnce) {
  add_loop().apply("made_up_inner", {"x"}, "x");
  model.apply("made_up_outer", {"x"}, "y");
  model.fetch("y");
  EXPECT_THAT([&] { saved(); }, FailsWith("unsupported ops: made_up_inner, made_up_outer"));
}

TEST_F(Legacy, ReadsNoWeightFromOutsideTheFolder) {
  model.weight("../outside", x).weight("w", x).fetch("../outside");
  folder.write("outside", saved_tensor(x));
  folder.write("inner/w", saved_tensor(x));
  const Path path = folder.write("inner/__model__", model.program_bytes());
  EXPECT_THAT([&] { open(path); }, FailsWith("would lie outside the model's folder"));
}

}  // namespace
}  // namespace pirogue::test
