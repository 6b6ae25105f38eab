#include "dialects/tensor/filters.h"

namespace pirogue::tensor {

Term linear_weight(const Term& distance) { return max(1 - distance, 0); }

Term cubic_weight(const Term& distance, double a) {
  const Term near = ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return select(distance <= 1, near, select(distance < 2, a * (((distance - 5) * distance + 8) * distance - 4), 0));
}

Term Filter::sample(const Term& x, const Term& coords, int64_t axis) const {
  const Term size = x.size(axis), shrink = antialiased_scale ? min(*antialiased_scale, 1) : coords.like(1);
  const int64_t radius = cubic_a ? 2 : 1;
  const Term reach = antialiased_scale ? size.like((radius / shrink).apply(kCeilOp)) : x.integer(radius);
  const Term taps = (x.iota(2 * reach) - reach + 1).unsqueeze({1}) + size.like(floor(coords));
  const Term distance = abs(coords.like(taps) - coords) * shrink;
  Term weights = cubic_a ? cubic_weight(distance, *cubic_a) : linear_weight(distance);
  if (excludes_outside) weights = select((taps >= 0) & (taps < size), weights, 0);
  const Term total = weights.reduce(Reduction::Sum, {0});
  weights = x.like(weights / select(total == 0, 1, total)).unsqueeze(iota(2, 1 + x.rank() - axis));
  // An infinite neighbour of weight 0 must not give NaN.
  return select(weights == 0, 0, x.take(clamp(taps, 0, size - 1), axis) * weights)
      .reduce(Reduction::Sum, {axis})
      .squeeze({axis});
}

}  // namespace pirogue::tensor
