#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/matchers.h"
#include "tests/support/oracle.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

constexpr Tolerance kTolerance = {1e-4, 1e-5};

std::string attention_of(std::string_view inputs, std::string_view rest) {
  return program_text(inputs, fmt::format("%y = tensor.attention %q, %k, %v{}\ncf.return %y", rest));
}

TEST(Attention, TakesAnySizes) {
  const std::string text = attention_of("%q: f32[B, M, D], %k: f32[B, N, D], %v: f32[B, N, W]", " {scale = 2.5}");
  std::vector<NamedTensors> calls;
  for (const auto& [b, m, n, d, w] : {std::array<int64_t, 5>{1, 1, 1, 1, 1},
                                      {3, 25, 7, 15, 15},
                                      {2, 131, 200, 32, 17},
                                      {1, 300, 64, 8, 40},
                                      {2, 3, 0, 4, 5},
                                      {2, 3, 4, 0, 5},
                                      {0, 3, 4, 2, 5}}) {
    calls.push_back(random_inputs(text, {{"B", b}, {"M", m}, {"N", n}, {"D", d}, {"W", w}}));
  }
  expect_like_reference(text, "llvm f32 attention", calls, kTolerance);
}

TEST(Attention, BroadcastsEveryOperand) {
  for (const char* inputs : {"%q: f32[2, 3, 5, 4], %k: f32[2, 1, 9, 4], %v: f32[9, 6], %b: f32[2, 1, 1, 9]",
                             "%q: f32[1, 4], %k: f32[1, 4], %v: f32[3, 9, 6], %b: f32[2, 1, 5, 9]",
                             "%q: f32[5, 4], %k: f32[9, 4], %v: f32[9, 6], %b: f32[5, 1]",
                             "%q: f32[5, 4], %k: f32[9, 4], %v: f32[9, 6], %b: f32[]"}) {
    const std::string text = attention_of(inputs, ", %b");
    expect_like_reference(text, "llvm f32 attention", {random_inputs(text, {})}, kTolerance);
  }
}

TEST(Attention, GivesNanOrZerosForAQueryThatSeesNothing) {
  for (const bool drops_nan : {false, true}) {
    const std::string text = attention_of("%q: f32[3, 4], %k: f32[2, 4], %v: f32[2, 6], %b: f32[3, 2]",
                                          fmt::format(", %b {{drops_nan = {}}}", drops_nan));
    NamedTensors inputs = random_inputs(text, {});
    inputs.at("b") = f32({3, 2}, {-INFINITY, 0, -INFINITY, -INFINITY, 0, NAN});
    expect_like_reference(text, "llvm f32 attention", {inputs}, kTolerance);
  }
}

TEST(Attention, WeighsAKeyThatIsFarBelowTheBest) {
  const std::string text = attention_of("%q: f32[1, 1], %k: f32[2, 1], %v: f32[2, 1]", "");
  for (const auto& [gap, value] :
       {std::pair<double, double>{82, 1e37}, {90, 1e38}, {95, INFINITY}, {59, 1}, {61, -1}, {82, 1}, {100, 1e20}}) {
    const NamedTensors inputs = {
        {"q", f32({1, 1}, {1})}, {"k", f32({2, 1}, {0, -gap})}, {"v", f32({2, 1}, {0, value})}};
    EXPECT_THAT(run_text(text, inputs)[0], IsCloseTo(f32({1, 1}, {std::exp(-gap) * value}), {1e-4, 0}));
  }
}

/// As an exporter writes it, with a bias on the queries and the values only.
std::string self_attention(std::string_view returned = "%y") {
  std::string body = constant_line("heads", i64({4}, {0, 0, 3, 5})) + constant_line("root", f32({}, {2}));
  for (const char side : {'q', 'k', 'v'}) {
    body += constant_line(fmt::format("w{}", side), random_tensor({8, 15}, side)) +
            constant_line(fmt::format("b{}", side), random_tensor({15}, side));
    body += fmt::format(
        "%{0}0 = tensor.matmul %x, %w{0}\n%{0}1 = tensor.add %b{0}, %{0}0\n%{0}2 = tensor.reshape %{0}{1}, %heads "
        "{{zero_copies = true}}\n"
        "%{0} = tensor.transpose %{0}2 {{perm = [0, 2, {2}]}}\n",
        side, side == 'k' ? 0 : 1, side == 'k' ? "3, 1" : "1, 3");
  }
  return program_text("%x: f32[B, N, 8], %mask: f32[B, 1, 1, N]", body + fmt::format(R"(
%scores = tensor.matmul %q, %k
%scaled = tensor.div %scores, %root
%masked = tensor.add %mask, %scaled
%weights = tensor.softmax %masked
%mixed = tensor.matmul %weights, %v
%y = tensor.transpose %mixed {{perm = [0, 2, 1, 3]}}
cf.return {})",
                                                                                     returned));
}

TEST(Attention, IsRaisedAndReadsItsHeadsFromOneLayer) {
  const std::string text = self_attention();
  const Executable fast = compile(text), plain = compile_plainly(text);
  EXPECT_THAT(kernel_choices(fast.program()),
              testing::ElementsAre("llvm f32 matmul + add", HasSubstr("attention + transpose")));
  for (const auto& [batch, length] : {std::pair{2, 29}, {1, 1}, {3, 1}, {1, 50}}) {
    const NamedTensors inputs = random_inputs(text, {{"B", batch}, {"N", length}});
    EXPECT_THAT(fast.run(inputs), AreCloseTo(plain.run(inputs), kTolerance));
  }
}

TEST(Attention, IsLeftAloneWhereItsWeightsAreWanted) {
  EXPECT_THAT(kernel_choices(compile(self_attention("%y, %weights")).program()), Not(Contains(HasSubstr("attention"))));
}

}  // namespace
}  // namespace pirogue::test
