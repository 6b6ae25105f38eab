#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "support/target.h"
#include "tests/support/matchers.h"
#include "tests/support/oracle.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using enum DType;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;

constexpr Tolerance kExact = {0, 0};

/// Levels from `low` to `high`, a quarter of which are at the ends.
Tensor levels(DType dtype, const Shape& shape, int64_t low, int64_t high, uint64_t seed = 1) {
  std::mt19937_64 random(seed);
  Ints all(element_count(shape));
  for (int64_t& level : all) {
    level =
        random() % 4 == 0 ? (random() % 2 == 0 ? low : high) : low + static_cast<int64_t>(random() % (high - low + 1));
  }
  return Tensor::of_ints(dtype, shape, all);
}

Tensor any_levels(DType dtype, const Shape& shape, uint64_t seed = 1) {
  return dtype == U8 ? levels(U8, shape, 0, 255, seed) : levels(I8, shape, -128, 127, seed);
}

/// `kernel` is expected only where the CPU has the instructions for it.
void expect_like_plain(const std::string& text, const std::string& kernel, const std::vector<NamedTensors>& calls,
                       Tolerance tolerance) {
  const Executable fast = compile(text), plain = compile_plainly(text);
  if (cpu_target().byte_dot != ByteDot::None) {
    EXPECT_THAT(kernel_choices(fast.program()), Contains(HasSubstr(kernel)));
  }
  for (const NamedTensors& inputs : calls) EXPECT_THAT(fast.run(inputs), AreCloseTo(plain.run(inputs), tolerance));
}

TEST(IntegerMatmul, IsExactForEveryKindOfZeroPoint) {
  for (const auto& [left, right, k, n, zero_shape] : {std::tuple{U8, I8, 64, 96, "[]"},
                                                      {U8, U8, 37, 50, "[]"},
                                                      {I8, U8, 3, 5, "[M, 1]"},
                                                      {I8, I8, 130, 17, "[M, 1]"}}) {
    const std::string text = program_text(fmt::format("%x: {}[M, {}], %zero: i32{}", left, k, zero_shape),
                                          constant_line("w", any_levels(right, {k, n})) +
                                              constant_line("w_zero", levels(I32, {n}, 0, right == U8 ? 255 : 0)) +
                                              constant_line("bias", levels(I32, {n}, INT32_MIN, INT32_MAX)) +
                                              "%y = tensor.integer_matmul %x, %w, %zero, %w_zero, %bias\ncf.return %y");
    std::vector<NamedTensors> calls;
    for (const int64_t m : {0, 1, 2, 13, 300}) {
      calls.push_back({{"x", any_levels(left, {m, k}, m)},
                       {"zero", levels(I32, zero_shape[1] == 'M' ? Shape{m, 1} : Shape{}, 0, 127, m)}});
    }
    expect_like_plain(text, "integer_matmul", calls, kExact);
  }
}

TEST(IntegerMatmul, NeverSaturatesAPairOfProducts) {
  constexpr int64_t kK = 512;
  for (const int64_t weight : {64, -64, 65, -65, 127, -127, -128}) {
    const std::string text =
        program_text("%x: u8[9, 512]", constant_line("w", levels(I8, {kK, 20}, weight, weight)) +
                                           constant_line("zero", i32({}, {0})) +
                                           "%y = tensor.integer_matmul %x, %w, %zero, %zero\ncf.return %y");
    // Shifted to a signed level, 0 is the largest.
    for (const int64_t x : {255, 0}) {
      EXPECT_THAT(run_text(text, {{"x", levels(U8, {9, kK}, x, x)}})[0].ints(), testing::Each(x * weight * kK));
    }
  }
}

TEST(IntegerConv, IsExactWithPaddingStridesAndGroups) {
  struct Case {
    Shape filter;
    const char *window, *kernel;
  };
  for (const auto& [filter, window, kernel] :
       {Case{{20, 3, 3, 3}, "strides = [2, 1], pads = [1, 2, 1, 0]", "integer_conv"},
        {{50, 8, 1, 1}, "strides = [1, 1]", "integer_conv"},
        {{7, 6, 2, 3}, "strides = [1, 2], dilations = [2, 2], same_padding = true", "integer_conv"},
        {{9, 5, 4}, "strides = [3], pads = [2, 2]", "integer_conv"},
        {{19, 1, 3, 3}, "strides = [2, 2], pads = [1, 1, 1, 1], groups = 19", "integer_conv"},
        {{3, 1, 5}, "strides = [1], pads = [2, 2], groups = 3", "integer_conv"},
        {{4, 2, 3, 3}, "strides = [1, 1], pads = [1, 1, 1, 1], groups = 2", "conv"}}) {
    const int64_t channels = filter[1] == 1 ? filter[0] : filter[1] == 2 ? 4 : filter[1];
    const bool is_1d = filter.size() == 3;
    const std::string text = program_text(
        fmt::format("%x: u8[N, {}, {}], %level: u8[]", channels, is_1d ? "W" : "H, W"),
        constant_line("w", any_levels(U8, filter)) + constant_line("w_zero", levels(I32, {filter[0]}, 0, 255)) +
            fmt::format(R"(
%zero = tensor.cast %level {{to = i32}}
%sums = tensor.integer_conv %x, %w, %zero, %w_zero {{{}}}
%y = tensor.cast %sums {{to = f32}}
cf.return %y)",
                        window));
    std::vector<NamedTensors> calls;
    for (const auto& [n, h, w] : {std::array<int64_t, 3>{1, 5, 5}, {3, 14, 23}, {0, 5, 5}}) {
      calls.push_back({{"x", any_levels(U8, is_1d ? Shape{n, channels, h * w} : Shape{n, channels, h, w})},
                       {"level", any_levels(U8, {}, n)}});
    }
    expect_like_plain(text, kernel, calls, kExact);
  }
}

TEST(Quantize, RoundsToEvenAndSaturates) {
  const std::string text =
      program_text("%x: f32[N]", constant_line("scale", f32({}, {0.5})) + constant_line("zero", f32({}, {3})) +
                                     "%y = tensor.quantize %x, %scale, %zero {to = i8}\ncf.return %y");
  const NamedTensors inputs = {{"x", f32({8}, {0.25, 0.75, -0.25, -1.25, 1e30, -INFINITY, NAN, 62.2})}};
  for (const Strings& backends : {kReference, kCpuBackends}) {
    EXPECT_THAT(run_text(text, inputs, backends)[0].ints(), testing::ElementsAre(3, 5, 3, 1, 127, -128, -128, 127));
  }
}

/// A residual block in QDQ form, whose scales are powers of two, so that every way of computing it rounds alike.
std::string residual_block(DType dtype) {
  const auto pair = [&](std::string_view from, std::string_view to) {
    return fmt::format(
        "%{1}_q = tensor.quantize %{0}, %scale, %zero {{to = {2}}}\n%{1} = tensor.dequantize %{1}_q, %scale, %zero\n",
        from, to, dtype);
  };
  return constant_line("scale", f32({}, {0x1p-6})) + constant_line("zero", f32({}, {dtype == U8 ? 101.0 : -7.0})) +
         constant_line("none", f32({}, {0})) + constant_line("w_q", any_levels(I8, {4, 4, 3, 3})) +
         constant_line("w_scale", f32({4, 1, 1, 1}, {0x1p-9, 0x1p-8, 0x1p-10, 0x1p-7})) +
         "%w = tensor.dequantize %w_q, %w_scale, %none\n" + pair("x", "a") +
         "%pooled = tensor.pool %a {kind = \"max\", kernel = [2, 2], strides = [2, 2]}\n" + pair("pooled", "b") +
         "%convolved = tensor.conv %b, %w {strides = [1, 1], pads = [1, 1, 1, 1]}\n" + pair("convolved", "c") +
         "%sum = tensor.add %c, %b\n" + pair("sum", "y");
}

TEST(QuantizedLayers, KeepActivationsInEightBits) {
  for (const DType dtype : {U8, I8}) {
    for (const bool is_in_branch : {false, true}) {
      const std::string body =
          is_in_branch
              ? fmt::format("%r = cf.if %flag then {{\n{}cf.yield %y\n}} else {{\ncf.yield %x\n}}\ncf.return %r",
                            residual_block(dtype))
              : residual_block(dtype) + "cf.return %y";
      const std::string text = program_text("%x: f32[N, 4, H, 20], %flag: bool[]", body);
      std::vector<NamedTensors> calls;
      for (const auto& [n, h] : {std::pair{2, 18}, {1, 2}, {0, 4}}) {
        calls.push_back({{"x", random_tensor({n, 4, h, 20}, n)}, {"flag", bools({}, {1})}});
      }
      Floats odd = calls[0].at("x").floats();
      std::tie(odd[3], odd[50], odd[700]) = std::tuple(NAN, INFINITY, -1e30);
      calls.push_back({{"x", f32(calls[0].at("x").shape(), odd)}, {"flag", bools({}, {1})}});
      expect_like_plain(text, "integer_conv + mul + quantize + dequantize + dequantize + add + quantize", calls,
                        kExact);
      EXPECT_THAT(kernel_choices(compile(text).program()), Contains("llvm u8 pool"));
    }
  }
}

TEST(QuantizedMatmul, IsLikeItsExpansion) {
  for (const auto& [bits, block, k, n, has_zeros] : {std::tuple{4, 32, 96, 100, false},
                                                     {4, 16, 41, 7, true},
                                                     {8, 128, 256, 64, false},
                                                     {8, 16, 20, 33, true},
                                                     {4, 256, 256, 16, true}}) {
    for (const bool is_int8 : {false, true}) {
      const int64_t blocks = (k + block - 1) / block;
      const std::string text =
          program_text(fmt::format("%x: f32[M, {}], %skip: f32[M, {}]", k, n),
                       constant_line("w", any_levels(U8, {n, blocks, block * bits / 8})) +
                           constant_line("scales", random_tensor({n, blocks}, 2)) +
                           constant_line("zeros", levels(U8, {n, blocks}, 0, (1 << bits) - 1)) +
                           fmt::format("%p = tensor.quantized_matmul %x, %w, %scales{} {{bits = {}, int8_activations = "
                                       "{}}}\n%y = tensor.add %p, %skip\ncf.return %y",
                                       has_zeros ? ", %zeros" : "", bits, is_int8));
      std::vector<NamedTensors> calls;
      for (const int64_t m : {0, 1, 5, 70}) calls.push_back(random_inputs(text, {{"M", m}}));
      Floats odd = calls[2].at("x").floats();
      odd[k - 1] = NAN;
      std::fill_n(odd.begin() + k, k, 0);
      calls.push_back({{"x", f32({5, k}, odd)}, {"skip", calls[2].at("skip")}});
      expect_like_plain(text, "quantized_matmul + add", calls, {1e-4, bits == 4 ? 1e-4 : 2e-3});
    }
  }
}

TEST(QuantizedLayers, WeightsAloneStayQuantised) {
  for (const int64_t top : {7, 127}) {
    const std::string text = program_text("%ids: i64[N]", constant_line("q", levels(I8, {30, 2, 32}, -top - 1, top)) +
                                                              constant_line("scales", random_tensor({30, 2, 1}, 1)) +
                                                              constant_line("zeros", f32({2, 1}, {1, -2})) + R"(
%blocks = tensor.dequantize %q, %scales, %zeros
%table = tensor.flatten %blocks {first = 1}
%rows = tensor.gather %table, %ids
%y = tensor.matmul %rows, %table {transpose_right = true}
cf.return %y)");
    expect_like_plain(text, "quantized_matmul", {{{"ids", i64({3}, {0, -1, 7})}}, {{"ids", i64({0}, {})}}},
                      {1e-4, 0.05});
    if (cpu_target().byte_dot == ByteDot::None) continue;
    EXPECT_THAT(text_of(compile(text).program()),
                testing::AllOf(HasSubstr(top == 7 ? "bits = 4" : "bits = 8"), Not(HasSubstr("f32[30, 64]"))));
  }
}

}  // namespace
}  // namespace pirogue::test
