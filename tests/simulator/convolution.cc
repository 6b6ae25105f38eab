#include "tests/simulator/convolution.h"

#include <algorithm>

namespace pirogue::simulator {
namespace {

/// For each tap and group, a matrix from the channels that are read to those that are written.
Array filter_matrices(const Array& w, int64_t groups, bool is_transposed) {
  Array matrices{w.type, {w.sizes.begin() + 2, w.sizes.end()}, {w.strides.begin() + 2, w.strides.end()}, w.data};
  const int64_t filters = w.sizes[0] / groups;
  matrices.sizes.insert(matrices.sizes.end(), {groups, w.sizes[1], filters});
  matrices.strides.insert(matrices.strides.end(), {filters * w.strides[0], w.strides[1], w.strides[0]});
  if (is_transposed) {
    std::swap(matrices.sizes.end()[-1], matrices.sizes.end()[-2]);
    std::swap(matrices.strides.end()[-1], matrices.strides.end()[-2]);
  }
  return matrices;
}

/// Calls `visit(x_pixel, tap, y_pixel)` wherever a tap falls inside `x`. Each is an index into a packed array.
template <class Visit>
void for_each_tap(const Convolution& c, const Visit& visit, size_t axis, int64_t x_pixel, int64_t tap,
                  int64_t y_pixel) {
  if (axis == c.strides.size()) return visit(x_pixel, tap, y_pixel);
  const int64_t x_size = c.x.sizes[axis + 2], taps = c.w.sizes[axis + 2], y_size = c.y.sizes[axis + 2];
  for (int64_t y = 0; y < y_size; ++y) {
    for (int64_t t = 0; t < taps; ++t) {
      const int64_t x = y * c.strides[axis] + t * c.dilations[axis] - c.padding[axis];
      if (x < 0 || x >= x_size) continue;
      for_each_tap(c, visit, axis + 1, x_pixel * x_size + x, tap * taps + t, y_pixel * y_size + y);
    }
  }
}

std::vector<float> filter_gradient(const Convolution& c, bool as_tf32) {
  const int64_t ins = c.x.sizes[1], outs = c.y.sizes[1], depth = c.w.sizes[1], width = outs / (ins / depth);
  const int64_t taps = c.w.count() / outs / depth;
  const std::vector<float> x = channels_last(c.x).load<float>(as_tf32), y = channels_last(c.y).load<float>(as_tf32);
  std::vector<float> weights(c.w.count());
  const auto add_tap = [&](int64_t x_pixel, int64_t tap, int64_t y_pixel) {
    for (int64_t out = 0; out < outs; ++out) {
      accumulate_gemv(&y[y_pixel * outs + out], &x[x_pixel * ins + out / width * depth], 1, depth,
                      &weights[(out * taps + tap) * depth]);
    }
  };
  for (int64_t image = 0; image < c.x.sizes[0]; ++image) for_each_tap(c, add_tap, 0, image, 0, image);
  return weights;
}

}  // namespace

Array channels_last(Array array) {
  for (Sizes* list : {&array.sizes, &array.strides}) std::rotate(list->begin() + 1, list->begin() + 2, list->end());
  return array;
}

std::vector<float> Convolution::compute(bool as_tf32) const {
  if (unknown == Unknown::kW) return filter_gradient(*this, as_tf32);
  const bool is_transposed = unknown == Unknown::kX;
  const Array &source = is_transposed ? y : x, &target = is_transposed ? x : y;
  const int64_t groups = x.sizes[1] / w.sizes[1], depth = source.sizes[1] / groups, width = target.sizes[1] / groups;
  const std::vector<float> inputs = channels_last(source).load<float>(as_tf32);
  const std::vector<float> weights = filter_matrices(w, groups, is_transposed).load<float>(as_tf32);
  std::vector<float> outputs(target.count());

  const auto add_tap = [&](int64_t x_pixel, int64_t tap, int64_t y_pixel) {
    const float* from = &inputs[(is_transposed ? y_pixel : x_pixel) * groups * depth];
    const float* matrices = &weights[tap * groups * depth * width];
    float* to = &outputs[(is_transposed ? x_pixel : y_pixel) * groups * width];
    if (depth == 1 && width == 1) {
#pragma omp simd
      for (int64_t g = 0; g < groups; ++g) to[g] += from[g] * matrices[g];
      return;
    }
    for (int64_t g = 0; g < groups; ++g) {
      accumulate_gemv(from + g * depth, matrices + g * depth * width, depth, width, to + g * width);
    }
  };
  for (int64_t image = 0; image < x.sizes[0]; ++image) for_each_tap(*this, add_tap, 0, image, 0, image);
  return outputs;
}

}  // namespace pirogue::simulator
