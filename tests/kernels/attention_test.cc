#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <random>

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

TEST(Attention, PicksTheBestOfHugeScores) {
  const std::string text = attention_of("%q: f32[M, 1], %k: f32[2, 1], %v: f32[2, 3]", " {scale = 0.3}");
  for (const int64_t queries : {1, 50}) {
    const NamedTensors inputs = {
        {"q", random_tensor({queries, 1}, 1)}, {"k", f32({2, 1}, {2.1e17, -3.3e17})}, {"v", random_tensor({2, 3}, 2)}};
    expect_like_reference(text, "llvm f32 attention", {inputs}, kTolerance);
  }
}

TEST(Attention, LayersWithTheSameProjectionsShareTheirFusedWeights) {
  std::string body;
  for (const char* name : {"wq", "wk", "wv"}) body += constant_line(name, random_tensor({40, 40}, name[1]));
  for (int i = 0; i < 3; ++i) {
    body += fmt::format(R"(
      %q{0} = tensor.matmul %x{0}, %wq
      %k{0} = tensor.matmul %x{0}, %wk
      %v{0} = tensor.matmul %x{0}, %wv
      %x{1} = tensor.attention %q{0}, %k{0}, %v{0})",
                        i, i + 1);
  }
  const Program program = at_stage(program_text("%x0: f32[N, 5, 40]", body + "\ncf.return %x3"), Stage::Kernel);
  std::vector<Shape> matrices;
  for (const Operation& op : program.body()) {
    if (op.has(Trait::Constant) && op.result()->type().rank() == 2) {
      matrices.push_back(op.result()->constant()->shape());
    }
  }
  EXPECT_THAT(matrices, testing::ElementsAre(Shape{40, 120}));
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

Tensor random_ranges(int64_t batch, int64_t queries, int64_t keys, uint64_t seed) {
  std::mt19937_64 random(seed);
  Ints bounds(batch * queries * 2);
  for (int64_t& bound : bounds) bound = static_cast<int64_t>(random() % (keys + 6)) - 3;
  return i64({batch, 1, queries, 2}, bounds);
}

TEST(Attention, TakesGroupsRangesAndHalfCaches) {
  for (const char* dtype : {"f32", "bf16", "f16"}) {
    const bool drops_nan = dtype[0] == 'b';
    const std::string text = attention_of(
        fmt::format(
            "%q: f32[B, 6, M, D], %k: {0}[B, 2, N, D], %v: {0}[B, 2, N, W], %b: f32[B, 6, 1, N], %r: i64[B, 1, M, 2]",
            dtype),
        fmt::format(", %b, %r {{groups = 3, drops_nan = {}}}", drops_nan));
    std::vector<NamedTensors> calls;
    for (const auto& [b, m, n, d, w] : {std::array<int64_t, 5>{1, 1, 1, 8, 8},
                                        {2, 1, 600, 64, 64},
                                        {2, 1, 601, 64, 64},
                                        {3, 2, 70, 19, 150},
                                        {1, 50, 90, 19, 150},
                                        {1, 50, 120, 19, 150},
                                        {1, 7, 5000, 3, 5},
                                        {1, 12, 9000, 3, 5},
                                        {2, 3, 0, 8, 8}}) {
      calls.push_back(random_inputs(text, {{"B", b}, {"M", m}, {"N", n}, {"D", d}, {"W", w}}));
      calls.back().at("r") = random_ranges(b, m, n, calls.size());
    }
    expect_like_reference(text, "llvm f32 attention", calls, kTolerance);
  }
}

Tensor with_row(const Tensor& matrix, int64_t row, double value) {
  Floats elements = matrix.floats();
  std::fill_n(elements.begin() + row * matrix.shape().back(), matrix.shape().back(), value);
  return f32(matrix.shape(), elements);
}

TEST(Attention, DoesNotReadTheUnusedCapacityOfACache) {
  const std::string text = attention_of("%q: f32[M, 8], %k: f32[40, 8], %v: f32[40, 8], %r: i64[1, 2]", ", %r");
  for (const int64_t queries : {1, 30}) {
    NamedTensors inputs = random_inputs(text, {{"M", queries}});
    inputs.at("r") = i64({1, 2}, {1, 39});
    const std::vector<Tensor> clean = run_text(text, inputs);
    for (const char* name : {"k", "v"}) inputs.at(name) = with_row(with_row(inputs.at(name), 0, NAN), 39, INFINITY);
    EXPECT_THAT(run_text(text, inputs), AreCloseTo(clean, {0, 0}));
    EXPECT_THAT(compile_plainly(text).run(inputs), AreCloseTo(clean, kTolerance));
  }
}

TEST(Attention, SkipsMaskedKeysOnlyWhereThatChangesNothing) {
  constexpr int64_t kLength = 150;
  for (const char* attributes : {"", " {bias_fills = true}"}) {
    const std::string text =
        attention_of("%q: f32[N, 8], %k: f32[N, 8], %v: f32[N, 8], %b: f32[N, N]", fmt::format(", %b{}", attributes));
    std::vector<NamedTensors> calls;
    for (const double masked : {-HUGE_VAL, -3e38, -1e4}) {
      Floats window(kLength * kLength);
      for (int64_t i = 0; i < std::ssize(window); ++i) {
        const int64_t distance = i / kLength - i % kLength;
        window[i] = distance < 0 || distance > 60 ? masked : 0;
      }
      NamedTensors inputs = random_inputs(text, {{"N", kLength}});
      inputs.at("b") = with_row(f32({kLength, kLength}, window), 70, -HUGE_VAL);
      calls.push_back(inputs);
      for (const auto& [name, value] : {std::pair{"k", NAN}, {"v", NAN}, {"v", INFINITY}, {"q", NAN}}) {
        calls.emplace_back(inputs).at(name) = with_row(inputs.at(name), kLength - 1, value);
      }
    }
    expect_like_reference(text, "llvm f32 attention", calls, kTolerance);
  }
}

TEST(Attention, RefusesMasksAndGroupsThatDoNotFit) {
  const auto error_of = [](std::string_view masks, std::string_view rest) {
    return [text = attention_of(fmt::format("%q: f32[6, 5, 4], %k: f32[2, 9, 4], %v: f32[2, 9, 4]{}", masks), rest)] {
      parse_text(text);
    };
  };
  EXPECT_THAT(error_of("", " {groups = 0}"), testing::ThrowsMessage<Error>(HasSubstr("groups of 0")));
  EXPECT_THAT(error_of("", " {groups = 2}"), testing::ThrowsMessage<Error>(HasSubstr("broadcast")));
  EXPECT_THAT(error_of(", %r: i64[5, 3]", ", %r {groups = 3}"), testing::ThrowsMessage<Error>(HasSubstr("pairs")));
  EXPECT_THAT(error_of(", %r: i64[6, 5, 2]", ", %r {groups = 3}"), testing::ThrowsMessage<Error>(HasSubstr("share")));
  EXPECT_THAT(error_of(", %b: f32[5, 8]", ", %b {groups = 3, slices_bias = true}"),
              testing::ThrowsMessage<Error>(HasSubstr("broadcast")));
}

TEST(Attention, IsRaisedFromAMaskedFill) {
  for (const char* selected : {"%fill, %s", "%s, %fill"}) {
    const std::string text = program_text("%q: f32[2, M, 4], %k: f32[2, N, 4], %v: f32[2, N, 4], %m: bool[M, N]",
                                          constant_line("fill", f32({}, {-1e9})) + fmt::format(R"(
%s = tensor.matmul %q, %k {{transpose_right = true}}
%masked = tensor.select %m, {}
%weights = tensor.softmax %masked
%y = tensor.matmul %weights, %v
cf.return %y)",
                                                                                               selected));
    std::vector calls = {random_inputs(text, {{"M", 30}, {"N", 2}}), random_inputs(text, {{"M", 1}, {"N", 20}})};
    calls.push_back(calls[0]);
    calls.back().at("k") = with_row(calls[0].at("k"), 1, NAN);
    expect_like_reference(text, "llvm f32 attention", calls, kTolerance);
  }
}

TEST(Attention, ChecksSizesThatAnExporterTookFromAnotherInput) {
  std::string body =
      "%wide = tensor.sizes %q, %v {values = dims<B, 2, 3, M, 4>}\n%merged = tensor.sizes %q, %v {values = dims<B, 6, "
      "M, 4>}\n";
  for (const char side : {'k', 'v'}) {
    body += fmt::format(
        "%{0}1 = tensor.unsqueeze %{0} {{axes = [2]}}\n%{0}2 = tensor.broadcast %{0}1, %wide\n%{0}3 = tensor.reshape "
        "%{0}2, %merged\n",
        side);
  }
  const std::string text = program_text("%q: f32[B, 6, 1, 4], %k: f32[C, 2, N, 4], %v: f32[D, 2, M, 4]",
                                        body + "%y = tensor.attention %q, %k3, %v3\ncf.return %y");
  const Executable fast = compile(text), plain = compile_plainly(text);
  EXPECT_THAT(text_of(fast.program()), HasSubstr("groups = 3"));
  for (const auto& [batch, keys] : {std::pair{2, 70}, {1, 70}, {2, 1}}) {
    const NamedTensors inputs = random_inputs(text, {{"B", 2}, {"C", batch}, {"D", 2}, {"N", keys}, {"M", 70}});
    EXPECT_THAT(fast.run(inputs), AreCloseTo(plain.run(inputs), kTolerance));
  }
  EXPECT_THROW(fast.run(random_inputs(text, {{"B", 2}, {"C", 2}, {"D", 2}, {"N", 69}, {"M", 70}})), Error);
}

TEST(Rope, IsLikeItsExpansion) {
  for (const bool is_interleaved : {false, true}) {
    for (const char* dtype : {"f32", "bf16"}) {
      const std::string text =
          program_text(fmt::format("%x: {0}[B, N, 3, D], %cos: {0}[N, D], %sin: {0}[B, 1, 1, D]", dtype),
                       fmt::format(R"(
%heads = tensor.transpose %x {{perm = [0, 2, 1, 3]}}
%y = tensor.rope %heads, %cos, %sin {{interleaved = {}}}
cf.return %y)",
                                   is_interleaved));
      std::vector<NamedTensors> calls;
      for (const auto& [b, n, d] : {std::array<int64_t, 3>{1, 1, 2}, {2, 5, 64}, {2, 3, 38}, {1, 0, 4}}) {
        calls.push_back(random_inputs(text, {{"B", b}, {"N", n}, {"D", d}}));
      }
      expect_like_reference(text, fmt::format("llvm {} transpose + rope", dtype), calls,
                            dtype[0] == 'f' ? kTolerance : Tolerance{1e-2, 1e-3});
    }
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
