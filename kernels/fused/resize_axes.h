#pragma once

#include <optional>

#include "kernels/kernel.h"

namespace pirogue::fused {

/// The geometry of `tensor.resize` and `tensor.interpolate`. Neighbouring axes that are not resized count as one.
class ResizeAxes {
 public:
  struct Axis {
    int64_t from, to;
    /// Its index among the scales, if it is resized.
    std::optional<int64_t> scale;
  };
  static constexpr float kNotResized = -1;

  ResizeAxes(const Operation& op, const Signature& s, bool aligns_corners, bool single_has_no_step);

  int64_t resized_count() const;
  /// The scales are read on each run: being floats, they are no part of a signature.
  float step_of(const Axis& axis, const Call& call) const;

  /// Innermost first. That one is never resized.
  std::vector<Axis> axes;

 private:
  bool aligns_corners_, single_has_no_step_;
};

}  // namespace pirogue::fused
