#include "dialects/tensor/ops.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/source.h"
#include "kernels/cuda/strided_copy.h"
#include "kernels/fused/resize_axes.h"

namespace pirogue::cuda {
namespace {

class Resizing : public fused::ResizeAxes {
 public:
  using ResizeAxes::ResizeAxes;

  bool fits() const { return axes.size() <= kMaxAxes; }

  /// Rescales the innermost axis, which is never resized, to its widest vector, and returns that vector's type.
  std::string vectorize_inner(DType dtype) {
    const size_t run = axes[0].to * size_of(dtype), piece = widest_access(run);
    axes[0].from = axes[0].to = static_cast<int64_t>(run / piece);
    return type_of_size(piece);
  }

  Launch launch(Queue& queue, const std::string& instance, double shift, int64_t taps) const {
    return {
        [=, *this, &queue, function = device_function("resizing.cuh", instance, "ResizeArguments")](const Call& call) {
          ResizeArguments a = {call.inputs[0], call.outputs[0], 1, 0, taps, shift};
          for (const Axis& axis : axes) {
            a.count *= a.to_sizes[a.rank] = axis.to;
            a.from_sizes[a.rank] = axis.from;
            a.steps[a.rank++] = step_of(axis, call);
          }
          queue.add(function, words_of(grid_for(a.count), a));
        }};
  }
};

Launch resize(const Operation& op, const Signature& s, Queue& queue) {
  const bool aligns_corners = op.attr(kAlignCornersAttr);
  Resizing resizing(op, s, aligns_corners, true);
  if (!resizing.fits()) return {};
  const std::string type = resizing.vectorize_inner(s.output_dtype());
  return resizing.launch(queue, fmt::format("resize<{}>", type), aligns_corners ? 0.5 : 0, 1);
}

Launch interpolate(const Operation& op, const Signature& s, Queue& queue) {
  const Alignment align = op.attr(kAlignAttr);
  const Resizing resizing(op, s, align == Alignment::Corners, op.attr(kSingleHasNoStepAttr));
  if (!resizing.fits()) return {};
  const int64_t taps = op.attr(kInterpolationAttr) == Interpolation::Cubic ? 4 : 2;
  return resizing.launch(queue, fmt::format("interpolate<{}, {}>", template_type(s.output_dtype()), taps),
                         align == Alignment::Centres ? 0.5 : 0, element_count(Ints(resizing.resized_count(), taps)));
}

}  // namespace

Kernels resizing_kernels() {
  return {{tensor::kResizeOp, kEveryDType, per_shape<resize>},
          {tensor::kInterpolateOp, kFloats, per_shape<interpolate>}};
}

}  // namespace pirogue::cuda
