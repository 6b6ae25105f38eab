#include "kernels/fused/resize_axes.h"

#include <algorithm>

#include "dialects/attributes.h"
#include "dialects/tensor/tensor.h"

namespace pirogue::fused {

ResizeAxes::ResizeAxes(const Operation& op, const Signature& s, bool aligns_corners, bool single_has_no_step)
    : aligns_corners_(aligns_corners), single_has_no_step_(single_has_no_step || aligns_corners) {
  const Shape from = s.input_shape(0), to = s.output_shape();
  const Ints resized = from == to ? Ints{} : tensor::distinct_axes(s.inputs[0].type, op.attr(kAxesAttr));
  axes.push_back({1, 1});
  for (int64_t axis = std::ssize(from); axis-- > 0;) {
    if (const auto found = std::ranges::find(resized, axis); found != resized.end()) {
      axes.push_back({from[axis], to[axis], found - resized.begin()});
    } else if (axes.back().scale) {
      axes.push_back({from[axis], to[axis]});
    } else {
      axes.back().from = axes.back().to *= to[axis];
    }
  }
}

int64_t ResizeAxes::resized_count() const {
  return std::ranges::count_if(axes, [](const Axis& axis) { return axis.scale.has_value(); });
}

float ResizeAxes::step_of(const Axis& axis, const Call& call) const {
  if (!axis.scale) return kNotResized;
  if (axis.to == 1 && single_has_no_step_) return 0;
  const float scale = call.inputs.size() > 2 ? static_cast<const float*>(call.inputs[2])[*axis.scale] : 0;
  return tensor::resize_step(axis.from, axis.to, scale, aligns_corners_);
}

}  // namespace pirogue::fused
