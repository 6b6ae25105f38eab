#include "kernels/vulkan/plans.h"

#include <bit>

#include "dialects/attributes.h"
#include "dialects/tensor/matmul.h"
#include "dialects/tensor/window.h"
#include "kernels/fused/resize_axes.h"
#include "kernels/loop_nest.h"
#include "kernels/vulkan/capabilities.h"

namespace pirogue::vulkan {
namespace {

// These must match the shaders.
constexpr int64_t kTileM = 64, kTileN = 32, kTileK = 8, kStripLength = 4;
constexpr size_t kBatchAxes = 4, kSpatialAxes = 3, kResizeAxes = 8;

int64_t groups_for(int64_t threads) { return parts_of(threads, kGroupThreads); }

/// The GEMM's parameters are appended to `first`.
Plan plan_gemm(Ints first, int64_t batches, int64_t m, int64_t k, int64_t n) {
  first.insert(first.end(), {batches, m, k, n});
  return {first, batches * parts_of(m, kTileM) * parts_of(n, kTileN), parts_of(k, kTileK) * (kTileK + 2)};
}

struct WindowParams {
  WindowParams(const Operation& op, const Signature& s) {
    const tensor::Window window = tensor::window_of(op, std::span(s.inputs).first(op.operands().size()));
    if (window.axes.size() > kSpatialAxes) throw Declined("a window has more than three axes");
    ins = window.input_channels.value();
    outs = window.output_channels.value();
    pixels = window.batch.value();
    for (const int64_t blank : {1, 1, 1, 1, 1, 0}) parameters.insert(parameters.end(), kSpatialAxes + 1, blank);
    size_t index = kSpatialAxes - window.axes.size();
    for (const tensor::WindowAxis& axis : window.axes) {
      const Ints own = {axis.input.value(), axis.output.value(), axis.kernel.value(),
                        axis.stride,        axis.dilation,       axis.pad_before.value()};
      for (size_t i = 0; i < own.size(); ++i) parameters[i * (kSpatialAxes + 1) + index] = own[i];
      ++index;
      pixels *= width = axis.output.value();
      area *= axis.kernel.value();
    }
  }

  Ints with(const Ints& more) const {
    Ints all = parameters;
    all.insert(all.end(), more.begin(), more.end());
    return all;
  }

  /// `WINDOW`, of `window.glsl`.
  Ints parameters;
  int64_t ins, outs, pixels, width = 1, area = 1;
};

Plan plan_sampling(const fused::ResizeAxes& resizing, const Signature& s, bool is_shifted, int64_t taps) {
  if (resizing.axes.size() > kResizeAxes) throw Declined("a tensor to resize has too many axes");
  const int64_t count = element_count(s.output_shape());
  Plan plan = {
      {count, std::ssize(resizing.axes), taps, is_shifted}, groups_for(count), (taps + 1) * 2 * int64_t{kResizeAxes}};
  const size_t first = plan.parameters.size();
  for (const auto& axis : resizing.axes) plan.parameters.insert(plan.parameters.end(), {axis.from, axis.to, 0});
  plan.complete = [=](const Call& call, std::vector<int32_t>& words) {
    for (size_t i = 0; i < resizing.axes.size(); ++i) {
      words[first + 3 * i + 2] = std::bit_cast<int32_t>(resizing.step_of(resizing.axes[i], call));
    }
  };
  return plan;
}

}  // namespace

Plan plan_matmul(const Operation& op, const Signature& s) {
  const tensor::MatmulShape shape = tensor::matmul_shape(op, s.inputs[0].type, s.inputs[1].type);
  Shape batch = *constant_values(shape.batch), lefts = *constant_values(shape.left_batch);
  Shape rights = *constant_values(shape.right_batch);
  int64_t m = shape.rows.value();
  const int64_t k = shape.depth.value(), n = shape.columns.value();
  // If the batch shares the right operand, fold it into M, which fills the tiles better.
  if (element_count(rights) == 1 && !shape.left_transposed) {
    m *= element_count(batch);
    batch = lefts = rights = {};
  }
  const LoopNest nest(batch, {broadcast_strides(lefts, batch), broadcast_strides(rights, batch)});
  if (nest.sizes().size() > kBatchAxes) throw Declined("a matmul broadcasts along too many axes");
  Ints parameters;
  for (const Ints* each : {&nest.sizes(), &nest.strides(0), &nest.strides(1)}) {
    parameters.insert(parameters.end(), kBatchAxes - each->size(), 1);
    parameters.insert(parameters.end(), each->begin(), each->end());
  }
  parameters.insert(parameters.end(), {shape.left_transposed ? 1 : k, shape.left_transposed ? m : 1,
                                       shape.right_transposed ? k : 1, shape.right_transposed ? 1 : n});
  return plan_gemm(parameters, element_count(batch), m, k, n);
}

Plan plan_convolution(const Operation& op, const Signature& s) {
  const WindowParams window(op, s);
  const int64_t groups = op.attr(kGroupsAttr);
  return plan_gemm(window.with({window.ins / groups}), groups, window.pixels, window.area * (window.ins / groups),
                   window.outs / groups);
}

Plan plan_depthwise(const Operation& op, const Signature& s) {
  const WindowParams window(op, s);
  const int64_t count = window.pixels / window.width * parts_of(window.width, kStripLength) * window.outs;
  return {window.with({count, window.ins, window.outs}), groups_for(count), 6 * window.area};
}

Plan plan_pool(const Operation& op, const Signature& s) {
  const WindowParams window(op, s);
  const int64_t count = window.pixels * window.outs;
  return {window.with({count, window.outs, op.attr(kKindAttr) == Reduction::Max, op.attr(kCountPadsAttr)}),
          groups_for(count), 6 * window.area};
}

Plan plan_resize(const Operation& op, const Signature& s) {
  const bool aligns_corners = op.attr(kAlignCornersAttr);
  return plan_sampling({op, s, aligns_corners, true}, s, aligns_corners, 1);
}

Plan plan_interpolation(const Operation& op, const Signature& s) {
  const Alignment align = op.attr(kAlignAttr);
  const fused::ResizeAxes resizing(op, s, align == Alignment::Corners, op.attr(kSingleHasNoStepAttr));
  const int64_t taps = op.attr(kInterpolationAttr) == Interpolation::Cubic ? 4 : 2;
  return plan_sampling(resizing, s, align == Alignment::Centres, element_count(Ints(resizing.resized_count(), taps)));
}

Plan plan_arg_reduce(const Operation& op, const Signature& s) {
  const auto [outer, size, inner] = around_axis(s.input_shape(0), op.attr(kAxisAttr));
  return {{outer * inner, size, inner, op.attr(kKindAttr) == Reduction::Max}, groups_for(outer * inner), size};
}

}  // namespace pirogue::vulkan
