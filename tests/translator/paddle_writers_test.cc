#include "dialects/paddle/signature.h"
#include "tests/support/legacy_model.h"
#include "tests/support/matchers.h"
#include "tests/support/random_program.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"
#include "translator/arrays/pickle.h"
#include "translator/load.h"
#include "translator/save.h"

namespace pirogue::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(Signatures, EveryRowsSpellingIsWellFormed) {
  for (const auto& [name, def] : context().ops()) {
    if (def.dialect() != "paddle") continue;
    const auto& row = *static_cast<const paddle::Row*>(def.details.get());
    for (const paddle::Era era : {paddle::Era::Paddle2, paddle::Era::Paddle3}) {
      for (const paddle::Signature& signature : signatures_of(row, era)) {
        EXPECT_THAT(signature.name, testing::Not(IsEmpty())) << name;
      }
    }
  }
}

class PaddleWriter : public testing::TestWithParam<std::string> {
 protected:
  Program rewritten(const Program& program) const {
    save(program, path);
    return load(context(), path);
  }
  static std::vector<Tensor> run(Program program, const NamedTensors& inputs) {
    return Executable(std::move(program), engine_with(kReference).registry()).run(inputs);
  }
  void expect_same_meaning(std::string_view inputs, std::string_view body, const NamedTensors& call) const {
    const std::string text = program_text(inputs, body);
    EXPECT_THAT(run(rewritten(parse_text(text)), call), AreCloseTo(compile_plainly(text).run(call))) << body;
  }

  TempFolder folder;
  Path path = folder / ("written." + GetParam());
};

INSTANTIATE_TEST_SUITE_P(Formats, PaddleWriter, testing::Values("pdmodel", "json"),
                         [](const auto& info) { return info.param; });

TEST_P(PaddleWriter, KeepsNamesAndWeights) {
  LegacyModel model;
  model.feed("图/x", DType::F32, {-1, 2}).weight("z", counting({2, 1})).weight("a", f32({1}, {100}));
  model.apply("matmul_v2", {"图/x", "z"}, "product").apply("elementwise_add", {"product", "a"}, "\"y\"");
  Program program = rewritten(load(context(), model.fetch("\"y\"").save(folder)));
  EXPECT_THAT(program.output_names(), ElementsAre("\"y\""));
  EXPECT_THAT(run(std::move(program), {{"图/x", counting({2, 2})}}), AreCloseTo({f32({2, 1}, {105, 111})}));
  EXPECT_EQ(folder.read("written.pdiparams"), model.combined_weight_bytes());
}

TEST_P(PaddleWriter, KeepsTheMeaningWhereThePaddlesDisagree) {
  const NamedTensors halves = {{"x", f32({2, 2}, {0.5, 1.5, 2.5, -0.5})}};
  for (const char* op :
       {"paddle.round %x", "tensor.round %x {half_to_even = true}", "tensor.round %x {half_to_even = false}",
        "paddle.shape %x", "paddle.cumsum %x {flatten = true}", "paddle.reshape2 %x {shape = [0, 1, -1]}",
        "paddle.cast %x {out_dtype = 4}"}) {
    expect_same_meaning("%x: f32[N, 2]", fmt::format("%y = {}\ncf.return %y", op), halves);
  }
}

TEST_P(PaddleWriter, KeepsTheMeaningOfRandomProgramsWithControlFlow) {
  for (uint64_t seed = 0; seed < 25; ++seed) {
    const std::string text = random_program(seed);
    const NamedTensors inputs = random_program_inputs(seed, 3);
    ASSERT_THAT(run(rewritten(parse_text(text)), inputs), AreCloseTo(compile_plainly(text).run(inputs), {1e-4, 1e-5}))
        << text;
  }
}

TEST_P(PaddleWriter, RefusesByNameAndLeavesNoFile) {
  const Program program = parse_text(program_text("%x: f32[N]", "cf.fail {message = \"never\"}\ncf.return %x"));
  EXPECT_THAT([&] { save(program, path); }, FailsWith("cf.fail"));
  EXPECT_THAT(folder.files(), IsEmpty());
}

TEST_P(PaddleWriter, SparesTheWeightsThatItsSourceNeeds) {
  LegacyModel model;
  model.weight("a", f32({1}, {1})).weight("b", f32({1}, {2}));
  model.apply("relu", {"a"}, "half").apply("elementwise_add", {"half", "b"}, "y");
  const Path source = model.fetch("y").save(folder), beside = folder / ("model." + GetParam());
  const Path weights = folder / "model.pdiparams";
  EXPECT_THAT([&] { save(load(context(), source, {.fetch = {"half"}}), beside, weights); },
              FailsWith("model.pdiparams"));
  EXPECT_THAT(folder.files(), ElementsAre("model.pdiparams", "model.pdmodel"));
  save(load(context(), source), beside, weights);
  EXPECT_EQ(folder.read("model.pdiparams"), model.combined_weight_bytes());
  EXPECT_THAT(run(load(context(), beside), {}), AreCloseTo({f32({1}, {3})}));
}

TEST_P(PaddleWriter, LeavesUnseededDrawsToPaddle) {
  LegacyModel model;
  model.apply("uniform_random", {}, "seeded", {{"shape", Ints{3}}, {"seed", 7}});
  model.apply("randperm", {}, "order", {{"n", 50}});
  const Path source = model.fetch("seeded").fetch("order").save(folder);
  const Executable written(rewritten(load(context(), source)), engine_with(kReference).registry());
  const std::vector<Tensor> first = written.run({}), second = written.run({});
  EXPECT_THAT(first[0], IsCloseTo(run(load(context(), source), {})[0]));
  EXPECT_THAT(first[1].ints(), testing::UnorderedElementsAreArray(second[1].ints()));
  EXPECT_NE(first[1].ints(), second[1].ints());
}

TEST_P(PaddleWriter, WritesSuppressionAsMulticlassNms) {
  const Tensor boxes = f32({4, 1, 4}, {0, 0, 2, 2, 0, 0, 2, 2.1, 5, 5, 6, 6, 0, 0, 2, 2});
  for (const char* attributes : {"keep = 3", "score_above = 0.0, skipped_class = 1", "score_above = 9.0"}) {
    expect_same_meaning(
        "%boxes: f32[N, 1, 4], %scores: f32[N, C], %offsets: i64[M]",
        fmt::format("%a, %b, %c = tensor.suppress %boxes, %scores, %offsets {{{}}}\ncf.return %a, %b, %c", attributes),
        {{"boxes", boxes}, {"scores", random_tensor({4, 3}, 1)}, {"offsets", i64({4}, {0, 3, 3, 4})}});
  }
}

TEST(JsonWriter, FetchesTheOffsetsOfAnOldDetector) {
  TempFolder folder;
  LegacyModel model;
  model.feed("boxes", DType::F32, {-1, 2, 4}).feed("scores", DType::F32, {-1, 2, 2});
  model.op("multiclass_nms", {{"BBoxes", {"boxes"}}, {"Scores", {"scores"}}}, {{"Out", {"found"}}},
           {{"score_threshold", 0.5}, {"nms_top_k", 9}, {"keep_top_k", 9}});
  save(load(context(), model.fetch("found").save(folder)), folder / "written.json");
  Program program = load(context(), folder / "written.json");
  EXPECT_THAT(program.output_names(), ElementsAre("found", "found.lod0"));
  const Executable written(std::move(program), engine_with(kReference).registry());
  const auto detect = [&](double score) {
    return written.run({{"boxes", counting({1, 2, 4})}, {"scores", f32({1, 2, 2}, {1, 1, 0, score})}});
  };
  EXPECT_THAT(detect(0.75), AreCloseTo({f32({1, 6}, {1, 0.75, 5, 6, 7, 8}), i64({2}, {0, 1})}));
  EXPECT_THAT(detect(0.25), AreCloseTo({f32({1, 1}, {-1}), i64({2}, {0, 1})}));
}

Executable on_reference(Program program) { return {std::move(program), engine_with(kReference).registry()}; }

/// One step with momentum on the sum of `dropout(x * w)`.
LegacyModel training_step(double dropout_rate) {
  LegacyModel model;
  model.data("x", DType::F32, {32})
      .weight("w", counting({32}))
      .weight("velocity", counting({32}))
      .weight("rate", f32({1}, {0.5}));
  model.apply("elementwise_mul", {"x", "w"}, "h").apply("dropout", {"h"}, "y", {{"dropout_prob", dropout_rate}});
  model.apply("fill_any_like", {"y"}, "y@GRAD", {{"value", 1.0}});
  model.op("dropout_grad", {{"Out@GRAD", {"y@GRAD"}}}, {{"X@GRAD", {"h@GRAD"}}});
  model.op("elementwise_mul_grad", {{"X", {"x"}}, {"Y", {"w"}}, {"Out@GRAD", {"h@GRAD"}}}, {{"Y@GRAD", {"w@GRAD"}}});
  model.op("momentum", {{"Param", {"w"}}, {"Grad", {"w@GRAD"}}, {"Velocity", {"velocity"}}, {"LearningRate", {"rate"}}},
           {{"ParamOut", {"w"}}, {"VelocityOut", {"velocity"}}}, {{"mu", 0.5}});
  return model;
}

TEST(JsonWriter, WritesATrainingProgramWithItsParametersAndOptimizerState) {
  TempFolder folder;
  const Path source = training_step(0).save(folder);
  save(load(context(), source), folder / "written.json");
  EXPECT_THAT(arrays::parse_pickled_arrays(folder.read("written.pdparams")), ElementsAre(testing::Key("w")));
  EXPECT_THAT(arrays::parse_pickled_arrays(folder.read("written.pdopt")),
              ElementsAre(testing::Key("rate"), testing::Key("velocity")));
  const Executable original = on_reference(load(context(), source));
  const Executable written = on_reference(load(context(), folder / "written.json"));
  for (uint64_t step = 0; step < 3; ++step) {
    original.run({{"x", random_tensor({32}, step)}});
    written.run({{"x", random_tensor({32}, step)}});
  }
  for (const auto& [name, value] : original.state()) {
    if (!name.starts_with('@')) {
      EXPECT_THAT(written.state().at(name), IsCloseTo(value)) << name;
    }
  }
  EXPECT_THAT([&] { save(load(context(), source), folder / "written.pdmodel"); }, FailsWith("only to .json"));
  EXPECT_THAT([&] { save(load(context(), source), folder / "model.json"); }, FailsWith("model.pdiparams"));
  EXPECT_THAT([&] { save(load(context(), source), folder / "written.json", folder / "written.pdparams"); },
              FailsWith("holds the weights of the source"));
}

TEST(JsonWriter, AWrittenDropoutDrawsOneMaskForEachStep) {
  TempFolder folder;
  save(load(context(), training_step(0.5).save(folder), {.fetch = {"y", "h@GRAD"}}), folder / "written.json");
  const Executable written = on_reference(load(context(), folder / "written.json"));
  const NamedTensors x = {{"x", random_tensor({32}, 1)}};
  const std::vector<Tensor> first = written.run(x), second = written.run(x);
  Floats kept;
  for (const double y : first[0].floats()) kept.push_back(y != 0 ? 1 : 0);
  EXPECT_EQ(first[1].floats(), kept);
  EXPECT_NE(first[1].floats(), second[1].floats());
}

TEST(JsonWriter, WritesTheGradientsOfConvolutionsAndPooling) {
  TempFolder folder;
  const NamedTensors inputs = {{"x", random_tensor({3, 4, 8, 7}, 1)}, {"w", random_tensor({4, 2, 3, 2}, 2)}};
  for (const char* op : {"conv2d %x, %w {groups = 2, strides = [2, 3], paddings = [1, 0], dilations = [1, 2]}",
                         "conv2d_transpose %x, %w {groups = 2, strides = [2, 3], paddings = [1, 0]}",
                         R"(pool2d %x {pooling_type = "max", ksize = [3, 2], strides = [2, 2], paddings = [1, 0]})",
                         R"(pool2d %x {pooling_type = "avg", ksize = [3, 2], strides = [2, 2], paddings = [1, 0]})"}) {
    const std::string text =
        program_text("%x: f32[N, 4, 8, 7], %w: f32[4, 2, 3, 2]",
                     fmt::format("%y = paddle.{}\n%dy = paddle.sin %y\n"
                                 "%dx, %dw = autodiff.gradient %y, %dy, %x, %w\ncf.return %dx, %dw",
                                 op));
    save(parse_text(text), folder / "written.json");
    EXPECT_THAT(on_reference(load(context(), folder / "written.json")).run(inputs),
                AreCloseTo(on_reference(parse_text(text)).run(inputs), {1e-4, 1e-4}))
        << op;
  }
}

}  // namespace
}  // namespace pirogue::test
