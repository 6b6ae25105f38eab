#include "kernels/llvm/conv/pool_kernel.h"

#include <cmath>

#include "dialects/expr/ops.h"
#include "dialects/expr/scalar.h"
#include "dialects/expr/transforms/schedule.h"
#include "dialects/expr/transforms/simplify.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/window.h"
#include "kernels/fused/nests.h"
#include "kernels/llvm/fusion/fused_kernel.h"
#include "support/target.h"
#include "support/threads.h"

namespace pirogue::jit {
namespace {

using expr::Scalar;

/// Elements that are worth handing to another thread.
constexpr int64_t kWorkPerThread = 1 << 16;

/// The sizes of one call, which pools one line of the result. Its windows span some lines of some planes.
enum Size : uint8_t {
  kChannels,
  kInputWidth,
  kOutputWidth,
  kKernelWidth,
  kStride,
  kPad,
  kInputHeight,
  kLines,
  kPlanes,
  kPaddedLines,
  kSizeCount
};

/// Its buffers are the first line under the window, and the line of the result.
class PoolBuilder {
 public:
  PoolBuilder(const Operation& op, Program& kernel)
      : is_max_(op.attr(kKindAttr) == Reduction::Max),
        counts_pads_(op.attr(kCountPadsAttr)),
        has_planes_(op.attr(kKernelAttr).size() == 3),
        // A long sum in f32 would drift.
        totals_(!is_max_ && element_count(op.attr(kKernelAttr)) > fused::kTermsInBlock ? DType::F64 : DType::F32),
        from_(kernel.add_input("from", Type::unranked(op.result()->dtype()))),
        to_(kernel.add_input("to", from_->type())),
        b_(kernel.body()) {}

  void build() {
    repeat(zero(), size(kOutputWidth), [&](Scalar x) {
      const Scalar start = x * size(kStride) - size(kPad), end = start + size(kKernelWidth);
      const Scalar first = max(start, 0), last = min(end, size(kInputWidth));
      const Scalar area = counts_pads_ ? size(kPaddedLines) * (min(end, size(kInputWidth) + size(kPad)) - start)
                                       : size(kPlanes) * size(kLines) * (last - first);
      const expr::Loop channels = repeat(zero(), size(kChannels), [&](Scalar channel) {
        const Scalar total = fold_window(first, last, channel),
                     result = is_max_ ? total : (total / area.cast(totals_)).cast(DType::F32);
        b_.create(expr::kStoreOp, {to_, (x * size(kChannels) + channel).value(), result.cast(to_->dtype()).value()});
      });
      expr::vectorize(channels, float_lanes());
    });
    b_.create(expr::kYieldOp, {});
  }

 private:
  Scalar zero() { return {b_, expr::index(b_, 0)}; }
  Scalar size(Size which) {
    return {b_, b_(expr::kSizeOp, {}, {{kIndexAttr, int64_t{which}}, {kMayBeZeroAttr, which == kPad}})};
  }

  expr::Loop repeat(Scalar begin, Scalar end, const std::function<void(Scalar)>& body) {
    return expr::build_for(b_, begin.value(), end.value(), 1, {}, [&](Value* counter, const Values&) {
      body({b_, counter});
      return Values{};
    });
  }

  Scalar fold(Scalar begin, Scalar end, Scalar start, const std::function<Scalar(Scalar index, Scalar total)>& step) {
    const auto trip = [&](Value* counter, const Values& total) {
      return Values{step({b_, counter}, {b_, total[0]}).value()};
    };
    return {b_, expr::build_for(b_, begin.value(), end.value(), 1, {start.value()}, trip).op().result()};
  }

  Scalar fold_window(Scalar first, Scalar last, Scalar channel) {
    const auto fold_plane = [&](Scalar z, Scalar before) {
      return fold(zero(), size(kLines), before, [&](Scalar y, Scalar above) {
        return fold(first, last, above, [&](Scalar x, Scalar total) {
          const Scalar place = ((z * size(kInputHeight) + y) * size(kInputWidth) + x) * size(kChannels) + channel;
          const Scalar element = Scalar(b_, b_(expr::kLoadOp, {from_, place.value()})).widened().cast(totals_);
          return is_max_ ? Scalar::apply(expr::kMaximumOp, {total, element}) : total + element;
        });
      });
    };
    const Scalar start(b_, expr::constant(b_, Tensor::of_floats(totals_, {}, {is_max_ ? -INFINITY : 0})));
    return has_planes_ ? fold(zero(), size(kPlanes), start, fold_plane) : fold_plane(zero(), start);
  }

  bool is_max_, counts_pads_, has_planes_;
  DType totals_;
  Value *from_, *to_;
  Builder b_;
};

struct Axis {
  int64_t input = 1, output = 1, kernel = 1, stride = 1, pad = 0;

  /// What one window covers: the first place and the count on the input, and the count with the padding.
  struct Span {
    int64_t first, count, padded;
  };
  Span span(int64_t place) const {
    const int64_t start = place * stride - pad, first = std::max<int64_t>(start, 0);
    return {first, std::min(start + kernel, input) - first, std::min(start + kernel, input + pad) - start};
  }
};

Launch prepare(const LoopFunction& function, const tensor::Window& window, int64_t element_bytes) {
  std::array<Axis, 3> axes;
  std::ranges::transform(window.axes, axes.end() - window.axes.size(), [](const tensor::WindowAxis& axis) {
    return Axis{axis.input.value(), axis.output.value(), axis.kernel.value(), axis.stride, axis.pad_before.value()};
  });
  // A window that misses the image has an answer of its own.
  for (const Axis& axis : axes) {
    if (axis.span(0).count <= 0 || axis.span(axis.output - 1).count <= 0) return {};
  }
  return {[=, &function, z = axes[0], y = axes[1], x = axes[2], images = window.batch.value(),
           channels = window.input_channels.value()](const Call& call) {
    const int64_t pixel_bytes = channels * element_bytes, work = x.output * channels * x.kernel * y.kernel * z.kernel;
    parallel_for(images * z.output * y.output, kWorkPerThread / work + 1, [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const Axis::Span lines = y.span(line % y.output), planes = z.span(line / y.output % z.output);
        const int64_t first_line = (line / y.output / z.output * z.input + planes.first) * y.input + lines.first;
        const std::array<int64_t, kSizeCount> sizes = {
            channels, x.input, x.output,    x.kernel,     x.stride,
            x.pad,    y.input, lines.count, planes.count, lines.padded * planes.padded};
        const std::array<void*, 2> buffers = {
            static_cast<std::byte*>(const_cast<void*>(call.inputs[0])) + first_line * x.input * pixel_bytes,
            static_cast<std::byte*>(call.outputs[0]) + line * x.output * pixel_bytes};
        function(buffers.data(), sizes.data());
      }
    });
  }};
}

Kernel compile_pool(const Site& site) {
  const auto context = fused::loop_context();
  Program kernel(*context);
  PoolBuilder(site.root(), kernel).build();
  expr::simplify_loops(kernel.body());
  return [function = compile_loops(kernel), &op = site.root()](const Signature& s) {
    return prepare(function, tensor::window_of(op, s.inputs), static_cast<int64_t>(size_of(s.output_dtype())));
  };
}

}  // namespace

KernelDef pool_kernel() {
  const auto claim = [](Operation& op) {
    return op.attr(kStridesAttr).size() <= 3 ? std::vector{&op} : std::vector<Operation*>{};
  };
  return {tensor::kPoolOp, {DType::F32, DType::BF16, DType::F16},
          compile_pool,    {std::string(tensor::kChannelsLast)},
          claim,           true};
}

}  // namespace pirogue::jit
