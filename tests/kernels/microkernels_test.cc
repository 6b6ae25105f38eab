// The microkernels as `--emit microkernels` prints them, run by the evaluator on buffers with nothing to spare. It
// fails on any access outside them.

#include <gmock/gmock.h>

#include <bit>
#include <cmath>

#include "kernels/partition.h"
#include "kernels/reference/loop_evaluator.h"
#include "support/target.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

using reference::evaluate_loops;
using testing::Pointwise;

auto is_near(const Floats& expected) { return Pointwise(testing::DoubleNear(1e-4), expected); }

/// The text of the first microkernel whose name begins with `name`, from that name on.
std::string emitted(const std::string& inputs, const std::string& body, const std::string& name) {
  const std::string all =
      engine_with(kCpuBackends)
          .registry()
          .emitters()
          .at("microkernels")(at_stage(program_text(inputs, body + "\ncf.return %y"), Stage::Kernel));
  const size_t begin = all.find("// " + name);
  return all.substr(begin, all.find("\n// ", begin) - begin);
}

Tensor zeros(int64_t count) { return f32({count}, Floats(count)); }

void check_partial_tiles() {
  constexpr int64_t kDepth = 7;
  const std::string body = constant_line("w", random_tensor({kDepth, 96}, 1)) + "%y = tensor.matmul %x, %w";
  const std::string text = emitted("%x: f32[N, 7]", body, "gemm_");
  const int64_t mr = std::stoi(text.substr(text.find('_') + 1)), nr = std::stoi(text.substr(text.find('x') + 1));
  const Program kernel = parse_text(text), epilogue = parse_text(emitted("%x: f32[N, 7]", body, "epilogue"));
  for (const auto& [m, n] : {std::pair<int64_t, int64_t>{1, nr}, {5, nr - 1}, {13, 3}}) {
    const Tensor a = random_tensor({m, kDepth}, 2), b = random_tensor({kDepth, nr}, 3),
                 tiles = zeros(round_up(m, mr) * nr), c = zeros(m * n);
    Ints a_rows(round_up(m, mr)), c_rows(m);
    for (int64_t i = 0; i < m; ++i) {
      a_rows[i] = i * kDepth;
      c_rows[i] = i;
    }
    evaluate_loops(kernel, {a, i64({round_up(m, mr)}, a_rows), i64({1}, {0}), b, zeros(0), zeros(0), zeros(0), tiles},
                   {0, m, 1, kDepth, nr, 0, 0, kDepth});
    evaluate_loops(epilogue, {tiles, i64({m}, c_rows), zeros(0), c}, {m, nr, 0, n, n, n, 1000});
    const Floats left = a.floats(), right = b.floats();
    Floats expected(m * n);
    for (int64_t i = 0; i < m * n; ++i) {
      for (int64_t k = 0; k < kDepth; ++k) expected[i] += left[i / n * kDepth + k] * right[k * nr + i % n];
    }
    EXPECT_THAT(c.floats(), is_near(expected));
  }
}

TEST(GeneratedMicrokernel, GemmAndItsEpilogueStayInsideAPartialTile) { check_partial_tiles(); }

TEST(GeneratedMicrokernel, GemmByLaneStaysInsideEachRow) {
  const TargetScope scope(named_target("aarch64"));
  check_partial_tiles();
}

/// The sum of each 3x3 window of a channels-last image with a padding of 1.
Floats window_sums(const Tensor& image) {
  const int64_t height = image.shape()[0], width = image.shape()[1], channels = image.shape()[2];
  const Floats pixels = image.floats();
  Floats sums(pixels.size());
  for (int64_t i = 0; i < image.size(); ++i) {
    for (int64_t tap = 0; tap < 9; ++tap) {
      const int64_t y = i / channels / width + tap / 3 - 1, x = i / channels % width + tap % 3 - 1;
      if (y >= 0 && y < height && x >= 0 && x < width) sums[i] += pixels[(y * width + x) * channels + i % channels];
    }
  }
  return sums;
}

TEST(GeneratedMicrokernel, DepthwiseReadsNoPadding) {
  for (const int64_t channels : {3, 19}) {
    const Program kernel =
        parse_text(emitted(fmt::format("%x: f32[N, {}, H, W]", channels),
                           constant_line("w", random_tensor({channels, 1, 3, 3}, 1)) +
                               fmt::format("%y = tensor.conv %x, %w {{strides = [1, 1], groups = {}}}", channels),
                           "depthwise"));
    const int64_t taps = 9 * round_up(channels, float_lanes());
    const Tensor image = random_tensor({2, 5, channels}, 2), result = zeros(image.size());
    evaluate_loops(kernel, {image, f32({taps}, Floats(taps, 1)), zeros(0), result},
                   {channels, 2, 5, 3, 1, 0, 0, 1, 1, 2, 5, 5 * channels, channels});
    EXPECT_THAT(result.floats(), is_near(window_sums(image)));
  }
}

TEST(GeneratedMicrokernel, TapSumsReadNoPadding) {
  for (const int64_t channels : {3, 19}) {
    const Program kernel = parse_text(emitted(
        fmt::format("%x: f32[N, {}, H, W]", channels),
        constant_line("taps", i64({2}, {1, 3})) +
            fmt::format(
                "%y = tensor.conv_filter_gradient %x, %x, %taps {{strides = [1, 1], pads = [0, 0, 1, 1], groups = {}}}",
                channels),
        "tap_sums"));
    const int64_t padded = round_up(channels, float_lanes());
    const Tensor ones = f32({2, 5, channels}, Floats(10 * channels, 1)), totals = zeros(3 * padded);
    evaluate_loops(kernel, {ones, ones, i64({2}, {0, 2}), totals},
                   {channels, padded, 0, padded, 2, 5, 2, 5, 1, 1, 0, 1, 1, 0, 2, 0, 5});
    const Floats sums = totals.floats();
    EXPECT_EQ((Floats{sums[0], sums[padded], sums[2 * padded]}), (Floats{8, 10, 8}));
  }
}

TEST(GeneratedMicrokernel, WinogradTransformsATileAtTheEdge) {
  constexpr int64_t kChannels = 17, kSide = 3;
  const auto kernel = [](const std::string& name) {
    return parse_text(emitted(
        "%x: f32[N, 16, H, W]",
        constant_line("w", random_tensor({16, 16, 3, 3}, 1)) + "%y = tensor.conv %x, %w {strides = [1, 1]}", name));
  };
  const int64_t stride = round_up(kChannels, float_lanes());
  Ints offsets;
  for (int64_t y = -1; y < 5; ++y) {
    for (int64_t x = -1; x < 5; ++x) {
      offsets.push_back(std::min(x, y) >= 0 && std::max(x, y) < kSide ? (y * kSide + x) * kChannels : -1);
    }
  }
  for (const int64_t centre : {14, 15, 20, 21}) offsets.push_back(int64_t{offsets[centre]});
  const Tensor image = random_tensor({kSide, kSide, kChannels}, 2), transformed = zeros(36 * stride),
               filter = zeros(36 * stride), tile = zeros(16 * stride),
               bounds = Tensor::of_ints(DType::I32, {2}, {0, 0});
  evaluate_loops(kernel("winograd_input"), {image, i64({40}, offsets), transformed, bounds}, {kChannels, stride});
  EXPECT_EQ(std::bit_cast<float>(static_cast<int32_t>(bounds.ints()[0])),
            std::abs(std::ranges::max(image.floats(), {}, [](double x) { return std::abs(x); })));
  evaluate_loops(kernel("winograd_filter"), {f32({stride}, Floats(stride, 1)), i64({9}, Ints(9, 0)), filter, bounds},
                 {stride, stride});

  Floats products = transformed.floats();
  std::ranges::transform(products, filter.floats(), products.begin(), std::multiplies());
  Ints points(36);
  for (int64_t i = 0; i < 36; ++i) points[i] = i * stride;
  evaluate_loops(kernel("winograd_output"), {f32({36 * stride}, products), i64({36}, points), tile, bounds},
                 {kChannels, stride});
  const Floats outputs = tile.floats();
  Floats inside;
  for (int64_t i = 0; i < image.size(); ++i) {
    inside.push_back(outputs[(i / kChannels / kSide * 4 + i / kChannels % kSide) * stride + i % kChannels]);
  }
  EXPECT_THAT(inside, is_near(window_sums(image)));
}

TEST(GeneratedMicrokernel, SoftmaxStaysInsideItsRow) {
  const Program kernel = parse_text(emitted("%x: f32[N, 4, 8]", "%y = tensor.attention %x, %x, %x", "softmax"));
  for (const int64_t count : {1, 16, 37}) {
    const Tensor row = random_tensor({count}, 1), total = zeros(1);
    Floats expected = row.floats();
    double sum = 0;
    for (double& x : expected) sum += x = std::exp(3 * x);
    evaluate_loops(kernel, {row, zeros(0), i64({4}, {0, 0, count, 0}), f32({1}, {3}), total, zeros(1)}, {1});
    for (int64_t i = 0; i < count; ++i) EXPECT_NEAR(row.floats()[i] / total.floats()[0], expected[i] / sum, 1e-6);
  }
}

}  // namespace
}  // namespace pirogue::test
