#include <gmock/gmock.h>

#include <thread>

#include "tests/support/temp_folder.h"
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

  float x[2] = {10, 20};
  int64_t size = 2;
  pirogue_tensor input = {"x", PIROGUE_F32, 1, &size, x};
  pirogue_model* model = nullptr;
  pirogue_call* call = nullptr;
};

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
