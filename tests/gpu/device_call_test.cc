// Inputs and outputs that stay in the GPU's memory.

#include "tests/gpu/gpu.h"
#include "tools/api/model.h"
#include "tools/api/pirogue.h"

namespace pirogue::test {
namespace {

/// `y` is the device's alone. The host reads `rows`, computes `twice`, and needs `same` for two outputs.
constexpr std::string_view kProgram = R"(pir 1
  program(%x: f32[N, 4], %rows: i64[1]) -> ("y", "twice", "same", "again") {
    %zero = tensor.constant {value = dense<i64[1], [0]>}
    %first = tensor.slice %x, %zero, %rows {axes = [0], steps = [1]}
    %y = tensor.mul %first, %first
    %twice = tensor.add %rows, %rows
    %same = tensor.neg %x
    cf.return %y, %twice, %same, %same
  })";

class GpuMemory : public Gpu {
 protected:
  static const Device& device() { return *engine_with(kGpuBackends).registry().device(); }
  static Tensor uploaded(const Tensor& tensor) { return {tensor.dtype(), tensor.shape(), device().upload(tensor)}; }
  static std::vector<Tensor> downloaded(std::vector<Tensor> tensors) {
    for (Tensor& tensor : tensors) tensor = device().download(tensor);
    return tensors;
  }

  const Model plain = Model::load_bytes(kProgram, "", {.backends = kReference});
};

TEST_F(GpuMemory, ACallTakesAndGivesTensorsThere) {
  const Model model = Model::load_bytes(kProgram, "", {.device = "cuda"});
  std::vector<std::pair<std::vector<Tensor>, std::vector<Tensor>>> kept;
  for (const int64_t count : {5, 5, 5, 5, 1, 9}) {
    const NamedTensors inputs = {{"x", random_tensor({count, 4}, kept.size())}, {"rows", i64({1}, {count - 1})}};
    const NamedTensors there = {{"x", uploaded(inputs.at("x"))}, {"rows", uploaded(inputs.at("rows"))}};
    kept.emplace_back(model.run_on_device(there, {.inputs = {"x", "rows"}}), plain.run(inputs));
    EXPECT_THAT(model.run(inputs), AreCloseTo(kept.back().second));
  }
  for (const auto& [found, expected] : kept) EXPECT_THAT(downloaded(found), AreCloseTo(expected));
}

TEST_F(GpuMemory, SaysWhatIsWrong) {
  const NamedTensors inputs = {{"x", uploaded(counting({2, 3}))}, {"rows", i64({1}, {1})}};
  EXPECT_THAT([&] { plain.run_on_device(inputs, {.inputs = {"x"}}); }, FailsWith("runs on the CPU"));
  const Model model = Model::load_bytes(kProgram, "", {.device = "cuda"});
  EXPECT_THAT([&] { model.run_on_device(inputs, {.inputs = {"x"}}); }, FailsWith("\"x\""));
}

TEST_F(GpuMemory, CFillsTheCallersBuffers) {
  pirogue_options* options = nullptr;
  pirogue_model* model = nullptr;
  pirogue_call* call = nullptr;
  ASSERT_EQ(pirogue_options_create(&options), PIROGUE_OK);
  ASSERT_EQ(pirogue_options_set(options, "device", "cuda"), PIROGUE_OK);
  ASSERT_EQ(pirogue_model_load_bytes(kProgram.data(), kProgram.size(), nullptr, 0, options, &model), PIROGUE_OK);
  ASSERT_EQ(pirogue_call_create(model, &call), PIROGUE_OK);

  const Tensor x = counting({3, 4}), rows = i64({1}, {2}), x_there = uploaded(x), y = uploaded(counting({2, 4}));
  const pirogue_tensor first = {"x", PIROGUE_F32, 2, x.shape().data(), x_there.data()};
  const pirogue_tensor second = {"rows", PIROGUE_I64, 1, rows.shape().data(), rows.data()};
  int64_t twice = 0;
  EXPECT_EQ(pirogue_call_set_device_input(call, &first), PIROGUE_OK);
  EXPECT_EQ(pirogue_call_set_input(call, &second), PIROGUE_OK);
  EXPECT_EQ(pirogue_call_set_stream(call, nullptr), PIROGUE_OK);
  EXPECT_EQ(pirogue_call_set_output(call, 1, &twice, sizeof twice), PIROGUE_OK);
  EXPECT_EQ(pirogue_call_set_device_output(call, 0, y.data(), y.byte_size() - 1), PIROGUE_OK);
  EXPECT_EQ(pirogue_call_run(call), PIROGUE_BUFFER_TOO_SMALL);
  EXPECT_EQ(pirogue_call_set_device_output(call, 0, y.data(), y.byte_size()), PIROGUE_OK);
  EXPECT_EQ(pirogue_call_run(call), PIROGUE_OK) << pirogue_message();
  EXPECT_THAT(downloaded({y}), AreCloseTo(std::vector{plain.run({{"x", x}, {"rows", rows}})[0]}));
  EXPECT_EQ(twice, 4);
  pirogue_call_free(call);
  pirogue_model_free(model);
  pirogue_options_free(options);
}

}  // namespace
}  // namespace pirogue::test
