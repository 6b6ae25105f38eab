#include "kernels/interpolation_taps.h"

#include <algorithm>
#include <cmath>

#include "dialects/attributes.h"

namespace pirogue {
namespace {

double cubic_weight(double distance) {
  constexpr double kA = -0.75;
  if (distance <= 1) return ((kA + 2) * distance - (kA + 3)) * distance * distance + 1;
  return ((kA * distance - 5 * kA) * distance + 8 * kA) * distance - 4 * kA;
}

}  // namespace

InterpolationTaps::InterpolationTaps(const Operation& op, const Signature& s)
    : ResizeAxes(op, s, op.attr(kAlignAttr) == Alignment::Corners, op.attr(kSingleHasNoStepAttr)),
      count_(count_for(op)),
      shift_(op.attr(kAlignAttr) == Alignment::Centres ? 0.5 : 0) {}

int64_t InterpolationTaps::count_for(const Operation& op) {
  return op.attr(kInterpolationAttr) == Interpolation::Cubic ? 4 : 2;
}

// The source coordinates are in f32, as in Paddle.
void InterpolationTaps::locate(const Axis& axis, float step, int64_t* indices, double* weights) const {
  const auto real = [](int64_t x) { return static_cast<float>(x); };
  const bool is_linear = count_ == 2;
  Poller poll;
  for (int64_t i = 0; i < axis.to; ++i) {
    poll();
    const auto exact = static_cast<float>(step * (real(i) + shift_) - shift_);
    const float coord = std::fmin(is_linear ? std::max(exact, 0.0F) : exact, real(axis.from + 1));
    const int64_t below = truncate(std::floor(coord));
    // 0 * infinity is NaN. Like other runtimes, read no neighbour along an axis that keeps its size, nor past the last
    // element.
    const bool reads_one =
        coord == std::floor(coord) && (axis.to == axis.from || (is_linear && coord >= real(axis.from - 1)));
    for (int64_t k = 0; k < count_; ++k) {
      const int64_t index = reads_one ? below : below + 1 - count_ / 2 + k;
      const double distance = std::abs(double{coord} - static_cast<double>(index));
      indices[k * axis.to + i] = std::clamp<int64_t>(index, 0, axis.from - 1);
      weights[k * axis.to + i] = reads_one   ? 1 / static_cast<double>(count_)
                                 : is_linear ? 1 - distance
                                             : cubic_weight(distance);
    }
  }
}

}  // namespace pirogue
