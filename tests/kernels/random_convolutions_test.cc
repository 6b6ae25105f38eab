// Seeded convolutions of every geometry that has a generated kernel, each with an epilogue.

#include <gmock/gmock.h>

#include <random>

#include "support/text.h"
#include "tests/support/layers.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

struct Convolution {
  bool is_transposed = false;
  Shape filter, image;
  int64_t groups = 1;
  Ints strides, dilations, pads;

  void check(int64_t batch = 2) const {
    const int64_t inputs = is_transposed ? filter[0] : filter[1] * groups, outputs = filter[is_transposed];
    const std::string op = is_transposed ? "conv_transpose" : "conv";
    const std::string layer =
        fmt::format(R"(tensor.{} %x, %w {{strides = {}, dilations = {}, pads = {}, groups = {}, layout = "nhwc"}})", op,
                    bracketed(strides), bracketed(dilations), bracketed(pads), groups);
    Shape input = image;
    input.insert(input.begin(), batch);
    input.push_back(inputs);
    SCOPED_TRACE(fmt::format("{} of {} by {}", layer, bracketed(input), bracketed(filter)));
    const std::string text =
        program_text("%x: f32" + bracketed(input),
                     constant_line("w", random_tensor(filter, 1)) + constant_line("bias", random_tensor({outputs}, 2)) +
                         fmt::format("%y = {}\n%z = tensor.add %y, %bias\ncf.return %z", layer));
    expect_like_reference(text, fmt::format("llvm f32 {} + add", op), with_extremes({random_inputs(text, {})}),
                          {1e-4, 3e-4});
  }
};

class RandomConvolution : public testing::Test {
 protected:
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }

  void add_axis(Convolution& conv, int64_t kernel, int64_t stride, int64_t most_outputs) {
    const int64_t dilation = between(0, 1) ? 1 : between(2, 3), reach = (kernel - 1) * dilation;
    conv.filter.push_back(kernel);
    conv.strides.push_back(stride);
    conv.dilations.push_back(dilation);
    for (int i = 0; i < 2; ++i) conv.pads.push_back(between(0, conv.is_transposed ? reach / 2 : reach));
    conv.image.push_back((conv.is_transposed ? 0 : reach) + between(most_outputs / 2 + 1, most_outputs));
  }

 private:
  std::mt19937_64 random_{7};  // NOLINT(bugprone-random-generator-seed): the test is repeatable
};

TEST_F(RandomConvolution, HasOneToThreeAxesAndGroups) {
  for (int i = 0; i < 24; ++i) {
    const int64_t axes = 1 + i % 3, groups = between(1, 3);
    Convolution conv = {.filter = {groups * between(groups > 1 ? 16 : 1, 21), between(2, 5)}, .groups = groups};
    for (int64_t axis = 0; axis < axes; ++axis) {
      add_axis(conv, between(1, 3), between(1, 2), axes == 1 ? 600 : axes == 2 ? 24 : 5);
    }
    conv.check();
  }
}

TEST_F(RandomConvolution, IsTransposedWithAnyOverlap) {
  for (int i = 0; i < 24; ++i) {
    const int64_t axes = 1 + i % 2;
    Convolution conv = {.is_transposed = true, .filter = {between(1, 9), between(17, 35)}};
    for (int64_t axis = 0; axis < axes; ++axis) add_axis(conv, between(1, 5), between(1, 4), axes == 1 ? 300 : 12);
    conv.check();
  }
}

TEST_F(RandomConvolution, TakesWinogradAlongOneAxis) {
  for (const int64_t kernel : {3, 4, 5, 6, 7, 8, 9, 11, 13}) {
    Convolution conv = {.filter = {between(16, 19), between(43, 48)}};
    add_axis(conv, kernel, 1, 400);
    conv.check();
  }
  for (const auto& [height, width] : {std::pair{5, 5}, {7, 2}, {2, 9}, {9, 1}, {3, 3}, {3, 3}, {3, 3}}) {
    Convolution conv = {.filter = {16, between(16, 18)}};
    for (const int64_t kernel : {height, width}) add_axis(conv, kernel, 1, 26);
    conv.check(1);
  }
}

TEST_F(RandomConvolution, HasAFilterOfAnySize) {
  Convolution{.filter = {5, 200, 4, 4}, .image = {9, 8}, .strides = {2, 1}, .dilations = {1, 2}, .pads = {1, 1, 1, 1}}
      .check();
  Convolution{.filter = {3, 1100, 3}, .image = {9}, .strides = {2}, .dilations = {1}, .pads = {0, 1}}.check();
  // The threads share each block of Winograd's tiles, and the results take two passes through L1.
  Convolution{.filter = {260, 96, 5}, .image = {170}, .strides = {1}, .dilations = {1}, .pads = {2, 2}}.check(1);
}

}  // namespace
}  // namespace pirogue::test
