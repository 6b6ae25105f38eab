#pragma once

#include <algorithm>
#include <span>

#include "support/error.h"

/// What the kernels of `tensor.suppress` share. They compute in the operands' precision, so that ties with a threshold
/// go as in Paddle.
namespace pirogue {

template <class Real>
struct Box {
  Real left, top, right, bottom;
};

/// `edge` is 1 if a box includes its right and bottom edge, or else 0.
template <class Real>
Real area(Box<Real> box, Real edge) {
  const Real product = (box.right - box.left + edge) * (box.bottom - box.top + edge);
  return box.right < box.left || box.bottom < box.top ? 0 : product;
}

/// Intersection over union.
template <class Real>
inline Real overlap(Box<Real> a, Box<Real> b, Real edge) {
  const Real shared = (std::min(a.right, b.right) - std::max(a.left, b.left) + edge) *
                      (std::min(a.bottom, b.bottom) - std::max(a.top, b.top) + edge);
  const Real ratio = shared / (area(a, edge) + area(b, edge) - shared);
  // With `||`, a loop over boxes would not vectorise.
  return (b.left > a.right) + (b.right < a.left) + (b.top > a.bottom) + (b.bottom < a.top) > 0 ? 0 : ratio;
}

inline void check_image_offsets(std::span<const int64_t> offsets, int64_t rows) {
  if (offsets.front() != 0 || offsets.back() != rows || !std::ranges::is_sorted(offsets)) {
    fail("the offsets must rise from 0 to {}", rows);
  }
}

}  // namespace pirogue
