#include <gmock/gmock.h>

#include "tests/support/layers.h"
#include "tests/support/op_case.h"
#include "tests/support/oracle.h"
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

  std::string text(bool with_lengths) const {
    const bool is_lstm = cell == "lstm";
    const int64_t rows = gates * kWidth;
    const std::string weights =
        constant_line("w", random_tensor({rows, kInputs}, 1)) + constant_line("u", random_tensor({rows, kWidth}, 2)) +
        constant_line("a", random_tensor({rows}, 3)) + constant_line("b", random_tensor({rows}, 4));
    return program_text(
        fmt::format("%x: f32[T, B, {0}], %h: f32[B, {1}], %c: f32[B, {1}], %n: i64[B]", kInputs, kWidth),
        weights + fmt::format("{0} = tensor.recurrent %x, %w, %u, %a, %b, %h{1}{2} {{cell = \"{3}\", reverse = {4}}}\n"
                              "cf.return {0}",
                              is_lstm ? "%y, %last, %memory" : "%y, %last", is_lstm ? ", %c" : "",
                              with_lengths ? ", %n" : "", cell, reverse));
  }
};

class RecurrentLayer : public testing::TestWithParam<Recurrent> {};

TEST_P(RecurrentLayer, OnOneDnnMatchesReference) {
  const std::string text = GetParam().text(false);
  expect_like_reference(
      text, "onednn f32 recurrent",
      with_extremes({random_inputs(text, {{"T", 1}, {"B", 1}}), random_inputs(text, {{"T", 4}, {"B", 3}}, 2)}),
      kOverSteps);
}

TEST_P(RecurrentLayer, AsALoopMatchesReference) {
  const std::string text = GetParam().text(true);
  const Executable loop = compile(text), plain = compile_plainly(text);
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
