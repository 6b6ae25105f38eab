#include <gmock/gmock.h>

#include <thread>

#include "tests/support/legacy_model.h"
#include "tests/support/temp_folder.h"
#include "tests/support/tensors.h"
#include "tools/api/pirogue.h"

namespace pirogue::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// Doubles x until its sum is not below 100.
constexpr std::string_view kProgram = R"(pir 1
  program(%x: f32[N]) -> ("y") {
    %limit = tensor.constant {value = dense<f32[], [100]>}
    %yes = tensor.constant {value = dense<bool[], [1]>}
    %y = cf.while %yes, %x do(%old: f32[N]) {
      %new = tensor.add %old, %old
      %sum = tensor.reduce %new {kind = "sum"}
      %again = tensor.less %sum, %limit
      cf.yield %again, %new
    }
    cf.return %y
  })";

class CApi : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(pirogue_model_load_bytes(kProgram.data(), kProgram.size(), nullptr, 0, nullptr, &model), PIROGUE_OK);
    ASSERT_EQ(pirogue_call_create(model, &call), PIROGUE_OK);
    ASSERT_EQ(pirogue_call_set_input(call, &input), PIROGUE_OK);
  }
  void TearDown() override {
    pirogue_model_free(model);
    pirogue_call_free(call);
  }

  std::vector<float> output() const {
    const pirogue_tensor* outputs = nullptr;
    size_t count = 0;
    if (pirogue_call_outputs(call, &outputs, &count) != PIROGUE_OK || count != 1) return {};
    const auto* first = static_cast<const float*>(outputs->data);
    return {first, first + outputs->shape[0]};
  }

  using Settings = std::vector<std::pair<std::string, std::string>>;

  /// Loads `program` in place of the model. Gives the message of whatever fails.
  std::string reload(std::string_view program, const Settings& settings) {
    pirogue_options* options = nullptr;
    pirogue_status status = pirogue_options_create(&options);
    for (const auto& [name, value] : settings) {
      if (status == PIROGUE_OK) status = pirogue_options_set(options, name.c_str(), value.c_str());
    }
    if (status == PIROGUE_OK) {
      TearDown();
      call = nullptr;
      status = pirogue_model_load_bytes(program.data(), program.size(), nullptr, 0, options, &model);
    }
    if (status == PIROGUE_OK) pirogue_call_create(model, &call);
    std::string message = pirogue_message();
    pirogue_options_free(options);
    return message;
  }

  /// The two floats of the state variable "w".
  std::vector<float> state() const {
    pirogue_state* copy = nullptr;
    const pirogue_tensor* values = nullptr;
    size_t count = 0;
    EXPECT_EQ(pirogue_model_state(model, &copy), PIROGUE_OK);
    EXPECT_EQ(pirogue_state_values(copy, &values, &count), PIROGUE_OK);
    std::vector<float> found;
    for (const pirogue_tensor& value : std::span(values, count)) {
      const auto* first = static_cast<const float*>(value.data);
      if (value.name == std::string("w")) found.assign(first, first + 2);
    }
    pirogue_state_free(copy);
    return found;
  }

  float x[2] = {10, 20};
  int64_t size = 2;
  pirogue_tensor input = {"x", PIROGUE_F32, 1, &size, x};
  pirogue_model* model = nullptr;
  pirogue_call* call = nullptr;
};

/// Adds x to its state.
constexpr std::string_view kAccumulator = R"(pir 1
  program(%x: f32[2]) -> ("y") {
    %w = cf.state {name = "w", value = dense<f32[2], [1, 2]>}
    %y = tensor.add %w, %x
    cf.set_state %w, %y
    cf.return %y
  })";

TEST_F(CApi, ReadsAndSetsTheState) {
  EXPECT_THAT(state(), testing::IsEmpty());
  ASSERT_EQ(reload(kAccumulator, {}), "");
  pirogue_call_set_input(call, &input);
  ASSERT_EQ(pirogue_call_run(call), PIROGUE_OK);
  EXPECT_THAT(state(), ElementsAre(11, 22));
  const pirogue_tensor values[] = {{"w", PIROGUE_F32, 1, &size, x}, {"z", PIROGUE_F32, 1, &size, x}};
  EXPECT_EQ(pirogue_model_set_state(model, values, 2), PIROGUE_FAILED);
  EXPECT_THAT(state(), ElementsAre(11, 22));
  ASSERT_EQ(pirogue_model_set_state(model, values, 1), PIROGUE_OK);
  ASSERT_EQ(pirogue_call_run(call), PIROGUE_OK);
  EXPECT_THAT(output(), ElementsAre(20, 40));
  EXPECT_EQ(pirogue_model_state(model, nullptr), PIROGUE_MISUSE);
  EXPECT_EQ(pirogue_model_set_state(model, nullptr, 1), PIROGUE_MISUSE);
}

TEST_F(CApi, TakesTheStateFromAStartupProgramAndASeed) {
  const TempFolder folder;
  LegacyModel startup;
  startup.weight("w", f32({2}, {0, 0})).apply("uniform_random", {}, "w", {{"shape", Ints{2}}});
  const Path path = folder.write("startup.pdmodel", startup.program_bytes());
  const auto state_for = [&](const char* seed) {
    EXPECT_EQ(reload(kAccumulator, {{"startup", path}, {"seed", seed}}), "");
    return state();
  };
  const std::vector<float> first = state_for("5");
  EXPECT_EQ(state_for("5"), first);
  EXPECT_NE(state_for("6"), first);
  EXPECT_THAT(reload(kAccumulator, {{"seed", "-1"}}), HasSubstr("from 0 to 4294967295"));
}

TEST_F(CApi, GivesGradients) {
  constexpr std::string_view kSquare = R"(pir 1 program(%x: f32[N]) -> ("y") { %y = tensor.mul %x, %x cf.return %y })";
  for (const char* wrt : {"x", ""}) {
    ASSERT_EQ(reload(kSquare, {{"wrt", wrt}}), "");
    const pirogue_tensor seed = {"y@GRAD", PIROGUE_F32, 1, &size, x};
    float gradient[2] = {};
    pirogue_call_set_input(call, &input);
    pirogue_call_set_input(call, &seed);
    pirogue_call_set_output(call, 1, gradient, sizeof gradient);
    ASSERT_EQ(pirogue_call_run(call), PIROGUE_OK) << pirogue_message();
    EXPECT_THAT(gradient, ElementsAre(200, 800));
  }
}

TEST_F(CApi, FixesShapes) {
  for (const char* option : {"shape", "shapes"}) {
    ASSERT_EQ(reload(kProgram, {{option, "x=3"}}), "");
    pirogue_call_set_input(call, &input);
    EXPECT_EQ(pirogue_call_run(call), PIROGUE_FAILED);
    EXPECT_THAT(pirogue_message(), HasSubstr("must be f32[3]"));
  }
  EXPECT_THAT(reload(kProgram, {{"shape", "x=3x"}}), HasSubstr("NAME=1x3x48x320"));
  EXPECT_THAT(reload(kProgram, {{"disable_pass", "op-to-kernel"}}), HasSubstr("no program can run without"));
}

TEST_F(CApi, GivesTheMetadata) {
  const pirogue_metadata* metadata = nullptr;
  ASSERT_EQ(pirogue_model_metadata(model, &metadata), PIROGUE_OK);
  EXPECT_STREQ(metadata->producer, "");
  EXPECT_EQ(metadata->version, nullptr);
  EXPECT_EQ(metadata->property_count, 0);
  EXPECT_EQ(pirogue_model_metadata(model, nullptr), PIROGUE_MISUSE);

  constexpr std::string_view kDescribed = R"(pir 1
    metadata producer "me" metadata graph_name "copy" metadata version 3 metadata "letters" "a\x00b"
    program(%x: f32[N]) -> ("y") { cf.return %x })";
  pirogue_model_free(model);
  ASSERT_EQ(pirogue_model_load_bytes(kDescribed.data(), kDescribed.size(), nullptr, 0, nullptr, &model), PIROGUE_OK);
  ASSERT_EQ(pirogue_model_metadata(model, &metadata), PIROGUE_OK);
  EXPECT_STREQ(metadata->producer, "me");
  EXPECT_STREQ(metadata->graph_name, "copy");
  EXPECT_THAT(metadata->version, testing::Pointee(3));
  ASSERT_EQ(metadata->property_count, 1);
  EXPECT_STREQ(metadata->properties->key, "letters");
  EXPECT_THAT(std::string(metadata->properties->value, metadata->properties->value_size), ElementsAre('a', 0, 'b'));
}

TEST_F(CApi, SetsAnInputThatHasADefault) {
  constexpr std::string_view kShifted = R"(pir 1
    program(%x: f32[N], %shift: f32[]) -> ("y") {
      cf.default %shift {value = dense<f32[], [1]>}
      %y = tensor.add %x, %shift
      cf.return %y
    })";
  TearDown();
  ASSERT_EQ(pirogue_model_load_bytes(kShifted.data(), kShifted.size(), nullptr, 0, nullptr, &model), PIROGUE_OK);
  ASSERT_EQ(pirogue_call_create(model, &call), PIROGUE_OK);
  const pirogue_tensor* optional = nullptr;
  size_t count = 0;
  ASSERT_EQ(pirogue_model_optional_inputs(model, &optional, &count), PIROGUE_OK);
  ASSERT_EQ(count, 1);
  const float five = 5;
  const pirogue_tensor shift = {optional->name, PIROGUE_F32, 0, nullptr, &five};
  for (const auto& [given, first] : {std::pair(&std::as_const(input), 11.0F), std::pair(&shift, 15.0F)}) {
    ASSERT_EQ(pirogue_call_set_input(call, given), PIROGUE_OK);
    ASSERT_EQ(pirogue_call_run(call), PIROGUE_OK);
    EXPECT_EQ(output(), (std::vector{first, first + 10}));
  }
}

TEST_F(CApi, DescribesTheInputs) {
  const pirogue_tensor* inputs = nullptr;
  size_t count = 0;
  ASSERT_EQ(pirogue_model_inputs(model, &inputs, &count), PIROGUE_OK);
  ASSERT_EQ(count, 1);
  EXPECT_STREQ(inputs->name, "x");
  EXPECT_EQ(std::tuple(inputs->dtype, inputs->rank, inputs->shape[0]), std::tuple(PIROGUE_F32, 1, -1));
}

TEST_F(CApi, ReadsTheCallersInputOnEachRunAndOutlivesTheModel) {
  pirogue_model_free(std::exchange(model, nullptr));
  ASSERT_EQ(pirogue_call_run(call), PIROGUE_OK);
  EXPECT_THAT(output(), ElementsAre(40, 80));
  EXPECT_THAT(x, ElementsAre(10, 20));
  x[0] = 30;
  ASSERT_EQ(pirogue_call_run(call), PIROGUE_OK);
  EXPECT_THAT(output(), ElementsAre(60, 40));
}

TEST_F(CApi, FillsTheCallersBufferOnlyIfItIsLargeEnough) {
  float y[2] = {};
  ASSERT_EQ(pirogue_call_set_output(call, 0, y, sizeof y - 1), PIROGUE_OK);
  EXPECT_EQ(pirogue_call_run(call), PIROGUE_BUFFER_TOO_SMALL);
  EXPECT_THAT(pirogue_message(), HasSubstr("takes 8 bytes, and its buffer has 7"));
  EXPECT_THAT(y, ElementsAre(0, 0));
  EXPECT_THAT(output(), ElementsAre(40, 80));

  ASSERT_EQ(pirogue_call_set_output(call, 0, y, sizeof y), PIROGUE_OK);
  EXPECT_EQ(pirogue_call_run(call), PIROGUE_OK);
  EXPECT_STREQ(pirogue_message(), "");
  EXPECT_THAT(y, ElementsAre(40, 80));
}

TEST_F(CApi, IsInterruptedFromAnotherThreadAndRunsAgain) {
  x[0] = x[1] = 0;
  std::jthread other([&] { pirogue_call_interrupt(call); });
  EXPECT_EQ(pirogue_call_run(call), PIROGUE_INTERRUPTED);
  other.join();
  x[0] = 50;
  ASSERT_EQ(pirogue_call_run(call), PIROGUE_OK);
  EXPECT_THAT(output(), ElementsAre(100, 0));
}

TEST_F(CApi, TimesOutAndRunsAgain) {
  x[0] = x[1] = 0;
  EXPECT_EQ(pirogue_call_set_timeout(call, -1), PIROGUE_FAILED);
  ASSERT_EQ(pirogue_call_set_timeout(call, 0.02), PIROGUE_OK);
  EXPECT_EQ(pirogue_call_run(call), PIROGUE_TIMED_OUT);
  x[0] = 50;
  ASSERT_EQ(pirogue_call_set_timeout(call, 0), PIROGUE_OK);
  ASSERT_EQ(pirogue_call_run(call), PIROGUE_OK);
  EXPECT_THAT(output(), ElementsAre(100, 0));
}

TEST_F(CApi, AnswersMisuseWithAStatus) {
  EXPECT_THAT(output(), testing::IsEmpty());
  EXPECT_THAT(pirogue_message(), HasSubstr("has not run"));
  EXPECT_EQ(pirogue_call_run(nullptr), PIROGUE_MISUSE);
  EXPECT_EQ(pirogue_call_set_output(call, 1, x, sizeof x), PIROGUE_MISUSE);
  input.data = nullptr;
  EXPECT_EQ(pirogue_call_set_input(call, &input), PIROGUE_MISUSE);
  input.name = "z";
  EXPECT_EQ(pirogue_call_set_input(call, &input), PIROGUE_FAILED);
  EXPECT_THAT(pirogue_message(), HasSubstr("there is no input \"z\""));
  EXPECT_EQ(pirogue_call_run(call), PIROGUE_OK);
}

TEST_F(CApi, TakesTheOptionsThatQuantise) {
  const TempFolder folder;
  const Path path = folder.write("model.pir", kProgram);
  pirogue_options* options = nullptr;
  ASSERT_EQ(pirogue_options_create(&options), PIROGUE_OK);
  EXPECT_EQ(pirogue_options_set(options, "precision", "int4"), PIROGUE_FAILED);
  const auto load_with = [&](const char* name, const char* value) {
    EXPECT_EQ(pirogue_options_set(options, name, value), PIROGUE_OK);
    pirogue_model_free(model);
    return pirogue_model_load(path.c_str(), options, &model) == PIROGUE_OK ? std::string() : pirogue_message();
  };
  EXPECT_EQ(load_with("precision", "int8"), "");
  EXPECT_THAT(load_with("weight_bits", "5"), HasSubstr("4 or 8 bits"));
  EXPECT_EQ(load_with("weight_bits", "4"), "");
  EXPECT_THAT(load_with("keep_float", "absent"), HasSubstr("no layer \"absent\""));
  pirogue_options_free(options);
}

TEST_F(CApi, LoadsFromAUtf8PathWithOptions) {
  const TempFolder folder;
  const Path path = folder.write("模型 é/model.pir", kProgram);
  pirogue_options* options = nullptr;
  ASSERT_EQ(pirogue_options_create(&options), PIROGUE_OK);
  EXPECT_EQ(pirogue_options_set(options, "threads", "two"), PIROGUE_FAILED);
  EXPECT_EQ(pirogue_options_set(options, "colour", "red"), PIROGUE_FAILED);
  EXPECT_EQ(pirogue_options_set(options, "backend", "reference"), PIROGUE_OK);
  pirogue_model_free(model);
  EXPECT_EQ(pirogue_model_load((folder / "模型").c_str(), options, &model), PIROGUE_FAILED);
  EXPECT_THAT(pirogue_message(), HasSubstr("模型"));
  EXPECT_EQ(model, nullptr);
  EXPECT_EQ(pirogue_model_load(path.c_str(), options, &model), PIROGUE_OK) << pirogue_message();
  pirogue_options_free(options);
}

}  // namespace
}  // namespace pirogue::test
