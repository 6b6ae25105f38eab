#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/layers.h"
#include "tests/support/op_case.h"
#include "tests/support/op_kernels.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

constexpr Tolerance kOverSteps = {1e-3, 1e-4};
constexpr int64_t kInputs = 5, kWidth = 19;

struct Recurrent {
  std::string name, cell;
  int64_t gates;
  bool reverse = false;

  Strings results() const { return cell == "lstm" ? Strings{"%y", "%last", "%memory"} : Strings{"%y", "%last"}; }

  static std::string inputs(int64_t width = kWidth) {
    return fmt::format("%a: f32[T, B, {0}], %h: f32[B, {1}], %c: f32[B, {1}], %n: i64[B]", kInputs, width);
  }

  std::string body(bool with_lengths, int64_t width = kWidth) const {
    const int64_t rows = gates * width;
    // Larger weights would amplify rounding errors from step to step.
    Floats recurrent = random_tensor({rows, width}, 2).floats();
    for (double& weight : recurrent) weight /= std::sqrt(width);
    return constant_line("w", random_tensor({rows, kInputs}, 1)) + constant_line("u", f32({rows, width}, recurrent)) +
           constant_line("p", random_tensor({rows}, 3)) + constant_line("q", random_tensor({rows}, 4)) +
           fmt::format("{} = tensor.recurrent %a, %w, %u, %p, %q, %h{}{} {{cell = \"{}\", reverse = {}}}",
                       fmt::join(results(), ", "), cell == "lstm" ? ", %c" : "", with_lengths ? ", %n" : "", cell,
                       reverse);
  }

  std::string text(bool with_lengths, int64_t width = kWidth) const {
    return program_text(inputs(width),
                        fmt::format("{}\ncf.return {}", body(with_lengths, width), fmt::join(results(), ", ")));
  }
};

class RecurrentLayer : public testing::TestWithParam<Recurrent> {};

TEST_P(RecurrentLayer, GeneratedMatchesReference) {
  const Recurrent& layer = GetParam();
  for (const bool with_lengths : {false, true}) {
    std::vector<NamedTensors> calls;
    // The longest has several blocks of steps, and the widest several of sequences.
    for (const auto& [steps, batch] : {std::pair{0, 2}, {3, 0}, {1, 1}, {250, 1}, {5, 131}, {9, 3}}) {
      calls.push_back(random_inputs(layer.text(with_lengths), {{"T", steps}, {"B", batch}}));
    }
    calls.back()["n"] = i64({3}, {9, 0, 4});
    expect_sound_kernel(Recurrent::inputs(), layer.body(with_lengths), layer.results(), "llvm f32 recurrent",
                        with_extremes(calls), kOverSteps);
  }
}

TEST(WideRecurrentLayer, SharesEachStepAmongThreads) {
  constexpr int64_t kWide = 203;
  const Recurrent layer = {"Lstm", "lstm", 4};
  expect_sound_kernel(Recurrent::inputs(kWide), layer.body(false, kWide), layer.results(), "llvm f32 recurrent",
                      {random_inputs(layer.text(false, kWide), {{"T", 4}, {"B", 1}}),
                       random_inputs(layer.text(false, kWide), {{"T", 4}, {"B", 3}})},
                      kOverSteps);
}

TEST_P(RecurrentLayer, AsALoopMatchesReference) {
  const std::string text = GetParam().text(true);
  const Executable loop = compile(text, {"onednn"}), plain = compile_plainly(text);
  EXPECT_THAT(op_names(loop.program()), testing::Not(testing::Contains("tensor.recurrent")));
  for (const int64_t steps : {4, 0}) {
    NamedTensors inputs = random_inputs(text, {{"T", steps}, {"B", 3}});
    inputs["n"] = i64({3}, {4, 0, 2});
    EXPECT_THAT(loop.run(inputs), AreCloseTo(plain.run(inputs), kOverSteps));
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, RecurrentLayer,
                         testing::Values(Recurrent{"Lstm", "lstm", 4}, Recurrent{"LstmBackwards", "lstm", 4, true},
                                         Recurrent{"Gru", "gru", 3}, Recurrent{"GruBackwards", "gru", 3, true},
                                         Recurrent{"Tanh", "tanh", 1}, Recurrent{"Relu", "relu", 1, true}),
                         ByName());

}  // namespace
}  // namespace pirogue::test
