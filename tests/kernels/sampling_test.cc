#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/layers.h"
#include "tests/support/op_kernels.h"
#include "tests/support/run.h"
#include "tests/support/tensors.h"
#include "tests/support/text_program.h"

namespace pirogue::test {
namespace {

void check_interpolate(DType dtype, const std::vector<Shape>& shapes, const Ints& sizes, const std::string& attributes,
                       const Floats& scales = {}) {
  const std::string body =
      constant_line("sizes", i64({std::ssize(sizes)}, sizes)) +
      (scales.empty() ? "" : constant_line("scales", f32({std::ssize(scales)}, scales))) +
      fmt::format("%y = tensor.interpolate %x, %sizes{} {{{}}}", scales.empty() ? "" : ", %scales", attributes);
  std::vector<NamedTensors> calls;
  for (const Shape& shape : shapes) calls.push_back({{"x", random_tensor(shape, calls.size(), dtype)}});
  expect_sound_kernel(fmt::format("%x: {}[A, B, C, D]", dtype), body, {"%y"}, fmt::format("llvm {} interpolate", dtype),
                      with_extremes(calls), is_half(dtype) ? last_bit_of(dtype) : Tolerance{});
}

TEST(Interpolate, MatchesReferenceInEitherLayout) {
  for (const std::string kind : {"linear", "cubic"}) {
    for (const std::string align : {"centres", "corners", "starts"}) {
      const std::string how = fmt::format(", kind = \"{}\", align = \"{}\"", kind, align);
      // Empty, from one pixel, to the same size, to one size that stays, down, and up.
      check_interpolate(DType::F32,
                        {{0, 2, 3, 3}, {1, 1, 1, 1}, {1, 2, 67, 35}, {1, 2, 9, 35}, {1, 1, 300, 99}, {2, 19, 7, 5}},
                        {67, 35}, "axes = [2, 3]" + how);
      check_interpolate(DType::F32, {{2, 3, 4, 1}, {1, 150, 90, 3}, {1, 7, 5, 35}}, {67, 35}, "axes = [1, 2]" + how);
    }
  }
}

TEST(Interpolate, TakesAnyAxesAndFloats) {
  for (const DType dtype : {DType::F32, DType::F64, DType::F16, DType::BF16}) {
    check_interpolate(dtype, {{3, 2, 4, 5}}, {21}, "axes = [-1]");
    check_interpolate(dtype, {{3, 2, 4, 5}}, {9, 7}, "axes = [2, 0], kind = \"cubic\"");
    check_interpolate(dtype, {{2, 3, 4, 5}}, {7, 1, 18}, "axes = [1, 2, 3], single_has_no_step = true");
  }
  check_interpolate(DType::F32, {{1, 2, 4, 5}}, {9, 7}, "axes = [2, 3]", {2.4, 1e-30});
}

TEST(Interpolate, FollowsScalesThatChange) {
  const std::string body =
      constant_line("sizes", i64({2}, {9, 7})) + "%y = tensor.interpolate %x, %sizes, %scales {axes = [0, 1]}";
  const Tensor x = random_tensor({4, 5}, 1);
  expect_sound_kernel("%x: f32[H, W], %scales: f32[2]", body, {"%y"}, "llvm f32 interpolate",
                      {{{"x", x}, {"scales", f32({2}, {2.4, 1.5})}}, {{"x", x}, {"scales", f32({2}, {2.3, NAN})}}}, {});
}

/// Points around and between the pixels of `count` images of 6x7. Some are on a pixel, and some are not finite.
Tensor points_in(int64_t count, int64_t height, int64_t width, DType dtype) {
  const Shape shape = {count, height, width, 3};
  Floats points = random_tensor(shape, 5).floats();
  const Floats odd = {NAN, INFINITY, -INFINITY, 1e30, -1, 0, 5, 6, 7, -1e-10};
  for (size_t i = 0; i < points.size(); ++i) {
    const size_t image = i / 3 / (height * width);
    points[i] = i % 11 == 10 ? odd[i / 11 % odd.size()] : i % 3 == 0 ? static_cast<double>(image) : points[i] * 5 + 3;
  }
  return Tensor::of_floats(dtype, shape, points);
}

TEST(Sample, MatchesReferenceChannelsLast) {
  for (const DType dtype : {DType::F32, DType::F64, DType::F16}) {
    const auto call = [&](const Shape& x, int64_t height, int64_t width) {
      return NamedTensors{{"image", random_tensor(x, 1, dtype)}, {"points", points_in(x[0], height, width, dtype)}};
    };
    expect_sound_kernel(in_dtype("%image: f32[N, H, W, C], %points: f32[N, P, Q, 3]", dtype),
                        "%y = tensor.sample %image, %points", {"%y"}, fmt::format("llvm {} sample", dtype),
                        with_extremes({call({1, 6, 7, 1}, 0, 3), call({1, 0, 7, 2}, 2, 3), call({1, 6, 7, 1}, 9, 9),
                                       call({2, 6, 7, 35}, 23, 21)}),
                        is_half(dtype) ? last_bit_of(dtype) : Tolerance{});
  }
}

TEST(Sample, ReadsAndWritesFewChannelsAsPlanes) {
  const auto call = [](const Shape& x, int64_t height, int64_t width) {
    return NamedTensors{{"image", random_tensor(x, 1)}, {"points", points_in(x[0], height, width, DType::F32)}};
  };
  const std::string to_planes = "%s = tensor.sample %x, %points\n%y = tensor.transpose %s {perm = [0, 3, 1, 2]}";
  expect_sound_kernel("%image: f32[N, C, H, W], %points: f32[N, P, Q, 3]",
                      "%x = tensor.transpose %image {perm = [0, 2, 3, 1]}\n" + to_planes, {"%y"},
                      "llvm f32 transpose + sample + transpose",
                      with_extremes({call({1, 3, 6, 7}, 0, 1), call({1, 3, 0, 7}, 1, 3), call({2, 8, 6, 7}, 3, 5),
                                     call({1, 5, 6, 7}, 3, 5), call({3, 3, 6, 7}, 61, 47)}),
                      {});
  expect_sound_kernel("%image: f32[N, H, W, 2], %points: f32[N, P, Q, 3]", "%x = tensor.neg %image\n" + to_planes,
                      {"%y"}, "llvm f32 sample + transpose", with_extremes({call({2, 6, 7, 2}, 5, 7)}), {});
}

}  // namespace
}  // namespace pirogue::test
