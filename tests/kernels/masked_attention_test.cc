// Attention as training runs it: one kernel forward and one backward.

#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/op_case.h"
#include "tests/support/oracle.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::Contains;
using testing::Not;

constexpr Tolerance kTolerance = {1e-4, 5e-5};

/// What follows the operands that every attention has.
struct Form {
  std::string name, rest;
};

const std::vector<Form> kForms = {{"Plain", ""},
                                  {"Causal", " {causal = true}"},
                                  {"Biased", ", %b"},
                                  {"Dropping", ", %seed {dropout = 0.25}"},
                                  {"DroppingAll", ", %seed {dropout = 1.0}"},
                                  {"Everything", ", %b, %seed {causal = true, dropout = 0.5}"}};

std::string step_text(const std::string& inputs, const std::string& rest) {
  return program_text(inputs, constant_line("s", f32({}, {0.3})) + constant_line("seed", i64({}, {-77})) +
                                  fmt::format(R"(
    %y, %lse = tensor.masked_attention %q, %k, %v, %s{0}
    %dq, %dk, %dv = tensor.masked_attention_gradient %q, %k, %v, %s, %y, %lse, %dy{0}
    cf.return %y, %lse, %dq, %dk, %dv)",
                                              rest));
}

/// G heads of the queries share one of the keys.
std::string grouped_text(const Form& form) {
  return step_text(
      "%q: f32[B, G, M, 5], %k: f32[B, 1, N, 5], %v: f32[B, 1, N, 19], %dy: f32[B, G, M, 19], %b: f32[M, N]",
      form.rest);
}

void expect_kernels_like_reference(const std::string& text, const std::vector<NamedTensors>& calls) {
  EXPECT_THAT(kernel_choices(at_stage(text, Stage::Kernel)), Contains(testing::HasSubstr("masked_attention_gradient")));
  expect_like_reference(text, "llvm f32 masked_attention", calls, kTolerance);
}

Tensor changed(const Tensor& tensor, const std::function<double(int64_t index, double element)>& change) {
  Floats elements = tensor.floats();
  for (int64_t i = 0; i < tensor.size(); ++i) elements[i] = change(i, elements[i]);
  return Tensor::of_floats(tensor.dtype(), tensor.shape(), elements);
}

class GeneratedMaskedAttention : public testing::TestWithParam<Form> {};

TEST_P(GeneratedMaskedAttention, TakesAnySizes) {
  const std::string text = grouped_text(GetParam());
  std::vector<NamedTensors> calls;
  for (const auto& [b, g, m, n] : {std::array<int64_t, 4>{1, 1, 1, 1},
                                   {3, 2, 25, 7},
                                   {1, 2, 203, 131},
                                   {13, 1, 30, 150},
                                   {2, 2, 3, 0},
                                   {2, 2, 0, 3},
                                   {2, 0, 3, 4},
                                   {0, 2, 3, 4}}) {
    calls.push_back(random_inputs(text, {{"B", b}, {"G", g}, {"M", m}, {"N", n}}));
  }
  expect_kernels_like_reference(text, calls);
}

TEST_P(GeneratedMaskedAttention, SkipsMaskedKeysAndKeepsNanWhereItWas) {
  constexpr int64_t kLength = 150;
  const std::string text = grouped_text(GetParam());
  NamedTensors masked = random_inputs(text, {{"B", 1}, {"G", 1}, {"M", kLength}, {"N", kLength}});
  // A sliding window; and the last query sees nothing.
  masked["b"] = changed(masked["b"], [](int64_t i, double bias) {
    const int64_t query = i / kLength, key = i % kLength;
    return key <= query && key > query - 4 && query + 1 < kLength ? bias : -INFINITY;
  });
  std::vector<NamedTensors> calls = {masked};
  for (const char* name : {"q", "k", "v", "dy", "b"}) {
    for (const int64_t place : {int64_t{0}, masked[name].size() - 1}) {
      calls.emplace_back(masked)[name] =
          changed(masked[name], [&](int64_t i, double x) { return i == place ? NAN : x; });
    }
  }
  expect_kernels_like_reference(text, calls);
}

INSTANTIATE_TEST_SUITE_P(Kernels, GeneratedMaskedAttention, testing::ValuesIn(kForms), ByName());

TEST(GeneratedMaskedAttentions, TakeABiasThatBroadcastsAndWideHeads) {
  for (const char* bias : {"2, 1, 1, 9", "3, 5, 1", ""}) {
    const std::string text = step_text(
        fmt::format(
            "%q: f32[2, 3, 5, 250], %k: f32[2, 3, 9, 250], %v: f32[2, 3, 9, 1], %dy: f32[2, 3, 5, 1], %b: f32[{}]",
            bias),
        ", %b");
    expect_kernels_like_reference(text, {random_inputs(text, {})});
  }
}

TEST(GeneratedMaskedAttentions, ReadAndWriteHeadsWhereTheyLie) {
  std::string body = constant_line("s", f32({}, {0.3}));
  for (const char* name : {"q", "k", "v", "y", "dy"}) {
    body += fmt::format("%{0}_heads = tensor.transpose %{0} {{perm = [0, 2, 1, 3]}}\n", name);
  }
  const std::string inputs =
      "%q: f32[2, M, 3, 8], %k: f32[2, 9, 3, 8], %v: f32[2, 9, 3, 4], %y: f32[2, M, 3, 4], "
      "%dy: f32[2, M, 3, 4], %lse: f32[2, 3, M]";
  const std::string forward = program_text(inputs, body + R"(
    %heads, %sums = tensor.masked_attention %q_heads, %k_heads, %v_heads, %s
    %merged = tensor.transpose %heads {perm = [0, 2, 1, 3]}
    cf.return %merged, %sums)");
  expect_like_reference(forward, "llvm f32 transpose + transpose + transpose + masked_attention + transpose",
                        {random_inputs(forward, {{"M", 7}})}, kTolerance);
  const std::string backward = program_text(inputs, body + R"(
    %dq, %dk, %dv = tensor.masked_attention_gradient %q_heads, %k_heads, %v_heads, %s, %y_heads, %lse, %dy_heads
    cf.return %dk, %dq)");
  expect_like_reference(
      backward, "llvm f32 transpose + transpose + transpose + transpose + transpose + masked_attention_gradient",
      {random_inputs(backward, {{"M", 7}})}, Tolerance{1e-4, 1e-3});
}

TEST(GeneratedMaskedAttentions, LeaveALogSumExpThatIsReadEarlyInItsPlace) {
  const std::string text =
      program_text("%q: f32[2, 5, 4], %k: f32[2, 9, 4], %w: f32[5, 40]", constant_line("s", f32({}, {0.3})) + R"(
    %y, %lse = tensor.masked_attention %q, %k, %k, %s
    %early = tensor.matmul %lse, %w
    %merged = tensor.transpose %y {perm = [1, 0, 2]}
    cf.return %merged, %early)");
  expect_like_reference(text, "llvm f32 masked_attention", {random_inputs(text, {})}, kTolerance);
}

TEST(GeneratedMaskedAttentions, RunInABranch) {
  const std::string text = program_text("%q: f32[2, 5, 4], %k: f32[2, 9, 4], %p: bool[]",
                                        constant_line("s", f32({}, {0.3})) + constant_line("seed", i64({}, {3})) + R"(
    %out = cf.if %p then {
      %y, %lse = tensor.masked_attention %q, %k, %k, %s, %seed {dropout = 0.5}
      %dq, %dk, %dv = tensor.masked_attention_gradient %q, %k, %k, %s, %y, %lse, %q, %seed {dropout = 0.5}
      cf.yield %dq
    } else { cf.yield %q }
    cf.return %out)");
  NamedTensors inputs = random_inputs(text, {});
  inputs["p"] = Tensor::of_ints(DType::Bool, {}, {1});
  EXPECT_THAT(run_text(text, inputs), AreCloseTo(compile_plainly(text).run(inputs), kTolerance));
}

TEST(GeneratedMaskedAttentions, LeaveQueriesThatBroadcastToTheExpansion) {
  const std::string text = step_text("%q: f32[1, 5, 4], %k: f32[3, 9, 4], %v: f32[3, 9, 6], %dy: f32[3, 5, 6]", "");
  EXPECT_THAT(kernel_choices(at_stage(text, Stage::Kernel)), Not(Contains(testing::HasSubstr("attention"))));
  const NamedTensors inputs = random_inputs(text, {});
  EXPECT_THAT(run_text(text, inputs), AreCloseTo(compile_plainly(text).run(inputs), kTolerance));
}

TEST(GeneratedMaskedAttentions, RefuseDropoutWithoutASeedOrOutOfRange) {
  const std::string inputs = "%q: f32[5, 4], %k: f32[9, 4], %v: f32[9, 6], %dy: f32[5, 6]";
  EXPECT_THAT([&] { compile(step_text(inputs, " {dropout = 0.5}")); }, FailsWith("dropout needs a seed"));
  EXPECT_THAT([&] { compile(step_text(inputs, ", %seed {dropout = 1.5}")); }, FailsWith("from 0 to 1"));
  EXPECT_THAT([&] { compile(step_text(inputs, ", %s, %s")); }, FailsWith("the seed must be i64[]"));
}

}  // namespace
}  // namespace pirogue::test
