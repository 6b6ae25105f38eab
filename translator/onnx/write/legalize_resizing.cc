// ONNX's Resize reads the same coordinates only if the scales are the ratios of the sizes. Otherwise, use gathers.

#include "dialects/tensor/gradient.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/plain_forms.h"
#include "translator/onnx/write/rules.h"

namespace pirogue::onnx {
namespace {

using tensor::Term;
using tensor::Terms;

/// Whether it resizes exactly the spatial axes of a channels-first image.
bool is_of_image(const Legalizing& c) {
  const Type& x = c[0].type();
  return x.has_rank() && x.rank() >= 4 && x.rank() <= 5 &&
         tensor::distinct_axes(x, c.attr(kAxesAttr)) == tensor::iota(2, x.rank());
}

/// The same, by powers of two, for which every way of computing a coordinate is exact.
bool is_by_exact_ratios(const Legalizing& c) {
  if (!is_of_image(c)) return false;
  const Weight* scales = c.op.operands().size() > 2 ? c.op.operand(2)->constant() : nullptr;
  if (c.op.operands().size() > 2 && !scales) return false;
  for (int64_t axis = 2; axis < c[0].rank(); ++axis) {
    int64_t ratio = 1;
    while (ratio <= 64 && !provably_equal(c[0].type().dim(axis) * ratio, c.op.result()->type().dim(axis))) ratio *= 2;
    const double scale = scales ? scales->floats()[axis - 2] : 0;
    if (ratio > 64 || (scale > 0 && scale != static_cast<double>(ratio))) return false;
  }
  return true;
}

/// One resized axis. Its coordinates are computed in f32, as in the kernels.
struct Axis {
  Axis(const Legalizing& c, int64_t index, bool aligns_corners)
      : axis(c.attr(kAxesAttr)[index]),
        from(c[0].size(axis)),
        to(from.list({c[1]}).at(index)),
        coords(from.iota(to).cast(DType::F32)),
        step(coords.like(from) / coords.like(to)) {
    if (aligns_corners) {
      step = coords.like(from - 1) / coords.like(max(to - 1, 1));
    } else if (c.op.operands().size() > 2) {
      // Scales are ignored if no size changes.
      const Term changes =
          (c[0].shape().gather(from.integers(c.attr(kAxesAttr))) != from.list({c[1]})).total(Reduction::Max);
      step = select(changes & (c[2].at(index) > 0), 1 / c[2].at(index), step);
    }
  }

  Term read(const Term& x, const Term& at) const { return x.take(clamp(at.cast(DType::I64), 0, from - 1), axis); }
  /// Reshapes one number per output coordinate to broadcast along this axis.
  Term along(const Term& x, const Term& numbers) const {
    const Term ones = from.integer(1).broadcast({x.shape().from(0, axis).size(0) - 1});
    return x.like(numbers).reshape({to, ones});
  }

  int64_t axis;
  Term from, to, coords, step;
};

Terms resize(const Legalizing& c) {
  const bool aligns_corners = c.attr(kAlignCornersAttr);
  if (!aligns_corners && is_by_exact_ratios(c)) return {};
  Term x = c[0];
  for (int64_t i = 0; i < std::ssize(c.attr(kAxesAttr)); ++i) {
    const Axis axis(c, i, aligns_corners);
    const Term point = axis.coords * axis.step;
    x = axis.read(x, aligns_corners ? round(point) : floor(point));
  }
  return {x};
}

Term cubic_weight(const Term& distance) {
  constexpr double kA = -0.75;
  return select(distance <= 1, ((kA + 2) * distance - (kA + 3)) * distance * distance + 1,
                ((kA * distance - 5 * kA) * distance + 8 * kA) * distance - 4 * kA);
}

Terms interpolate(const Legalizing& c) {
  const Alignment align = c.attr(kAlignAttr);
  const bool is_cubic = c.attr(kInterpolationAttr) == Interpolation::Cubic, may_stand = c.attr(kSingleHasNoStepAttr);
  const bool has_no_scales = c.op.operands().size() == 2 || align == Alignment::Corners;
  // For an output size of 1, ONNX Runtime's cubic reads half a pixel before the first.
  const bool is_whole = is_of_image(c) && (has_no_scales || is_by_exact_ratios(c)) && c[0].dtype() != DType::F64 &&
                        (!is_cubic || (c[0].rank() == 4 && !may_stand));
  if (is_whole) return {};
  Term x = c[0].widened();
  for (int64_t i = std::ssize(c.attr(kAxesAttr)); i-- > 0;) {
    const Axis axis(c, i, align == Alignment::Corners);
    const double shift = align == Alignment::Centres ? 0.5 : 0;
    const Term exact = (may_stand ? select(axis.to == 1, 0, axis.step) : axis.step) * (axis.coords + shift) - shift;
    const Term point = is_cubic ? exact : max(exact, 0), below = floor(point);
    std::optional<Term> sum;
    for (int tap = is_cubic ? -1 : 0; tap <= (is_cubic ? 2 : 1); ++tap) {
      const Term distance = abs(x.like(point) - x.like(below + tap));
      const Term term = axis.read(x, below + tap) * axis.along(x, is_cubic ? cubic_weight(distance) : 1 - distance);
      sum = sum ? *sum + term : term;
    }
    x = *sum;
  }
  return {c[0].like(x)};
}

}  // namespace

Legalizations resizing_legalizations() {
  return {{tensor::kResizeOp, resize},
          {tensor::kInterpolateOp, interpolate},
          {tensor::kSampleOp, [](const Legalizing& c) { return Terms{tensor::sampled_by_corners(c[0], c[1])}; }}};
}

}  // namespace pirogue::onnx
