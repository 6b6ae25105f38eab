#include "tools/cli/resize.h"

#include <utility>

namespace pirogue::cli {
namespace {

struct Tap {
  int64_t index;
  float weight;
};
/// For each pixel of the result along an axis.
using Taps = std::vector<std::vector<Tap>>;

bool is_pillows(Interpolation kind) {
  return kind == Interpolation::PillowLinear || kind == Interpolation::PillowCubic;
}

/// Keys' kernel, whose slope at 1 is `a`.
double cubic(double distance, double a) {
  if (distance < 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

/// Beyond the edge, OpenCV repeats the last pixel, and Pillow drops the taps.
std::vector<Tap> taps_around(double centre, double scale, int64_t length, Interpolation kind) {
  const bool is_cubic = kind == Interpolation::Cubic || kind == Interpolation::PillowCubic;
  const double stretch = is_pillows(kind) ? std::max(scale, 1.0) : 1, radius = (is_cubic ? 2 : 1) * stretch;
  std::vector<Tap> taps;
  float sum = 0;
  for (int64_t i = truncate(std::ceil(centre - radius)); i < centre + radius; ++i) {
    const int64_t index = std::clamp<int64_t>(i, 0, length - 1);
    if (is_pillows(kind) && index != i) continue;
    const double distance = std::abs(i - centre) / stretch;
    const double weight = is_cubic ? cubic(distance, is_pillows(kind) ? -0.5 : -0.75) : 1 - distance;
    sum += taps.emplace_back(Tap{index, static_cast<float>(weight)}).weight;
  }
  for (Tap& tap : taps) tap.weight /= sum;
  return taps;
}

Taps taps_for(int64_t from, int64_t to, Interpolation kind) {
  // As OpenCV rounds it, which decides the nearest pixel where two are as near.
  const double scale = 1 / (static_cast<double>(to) / static_cast<double>(from));
  Taps taps;
  for (int64_t i = 0; i < to; ++i) {
    taps.push_back(kind == Interpolation::Nearest ? std::vector<Tap>{{std::min(truncate(i * scale), from - 1), 1}}
                                                  : taps_around((i + 0.5) * scale - 0.5, scale, from, kind));
  }
  return taps;
}

template <class From, class To>
Tensor resample(const Tensor& source, size_t axis, int64_t length, Interpolation kind) {
  constexpr bool kRounds = std::is_same_v<To, uint8_t>;
  Shape shape = source.shape();
  const int64_t old_length = std::exchange(shape[axis], length);
  const int64_t outer = axis == 0 ? 1 : shape[0], inner = element_count(std::span(shape).subspan(axis + 1));
  const Taps taps = taps_for(old_length, length, kind);
  const Tensor result(kRounds ? DType::U8 : DType::F32, shape);
  const auto* from = reinterpret_cast<const From*>(source.data());
  auto* to = reinterpret_cast<To*>(result.data());
  for (int64_t slice = 0; slice < outer; ++slice, from += old_length * inner) {
    for (const std::vector<Tap>& around : taps) {
      for (int64_t i = 0; i < inner; ++i) {
        float sum = 0;
        for (const auto& [index, weight] : around) sum += weight * from[index * inner + i];
        *to++ = static_cast<To>(kRounds ? std::clamp(sum + 0.5F, 0.0F, 255.0F) : sum);
      }
    }
  }
  return result;
}

}  // namespace

Tensor resized(const Tensor& pixels, Size size, Interpolation interpolation) {
  if (size == Size{pixels.shape()[1], pixels.shape()[0]}) return pixels;
  // Pillow rounds and clips between the two passes.
  if (is_pillows(interpolation)) {
    const Tensor rows = resample<uint8_t, uint8_t>(pixels, 1, size.width, interpolation);
    return resample<uint8_t, uint8_t>(rows, 0, size.height, interpolation);
  }
  const Tensor rows = resample<uint8_t, float>(pixels, 1, size.width, interpolation);
  return resample<float, uint8_t>(rows, 0, size.height, interpolation);
}

}  // namespace pirogue::cli
