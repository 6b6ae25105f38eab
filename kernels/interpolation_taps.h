#pragma once

#include "kernels/fused/resize_axes.h"

namespace pirogue {

/// Which elements a `tensor.interpolate` blends along each axis, and with what weights.
class InterpolationTaps : public fused::ResizeAxes {
 public:
  InterpolationTaps(const Operation& op, const Signature& s);

  /// For each element of the result: 2 or 4 neighbours, of which those at an edge repeat.
  int64_t count() const { return count_; }
  static int64_t count_for(const Operation& op);
  /// Writes tap `k` of result `i` at `k * axis.to + i`.
  void locate(const Axis& axis, float step, int64_t* indices, double* weights) const;

 private:
  int64_t count_;
  double shift_;
};

}  // namespace pirogue
