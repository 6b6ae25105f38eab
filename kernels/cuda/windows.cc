#include "kernels/cuda/windows.h"

#include <algorithm>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/window.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/source.h"
#include "kernels/cuda/strided_copy.h"

namespace pirogue::cuda {
namespace {

/// A pooling kernel or its gradient, and its arguments, with channels counted in vectors.
struct Pooling {
  Pooling(const Operation& op, const Signature& s, std::string_view type) : window(window_arguments(op, s)) {
    const size_t size = size_of(s.output_dtype());
    const auto lanes = static_cast<int64_t>(widest_access(window.input_channels * size) / size);
    window.count /= lanes;
    window.output_channels = window.input_channels /= lanes;
    window.counts_pads = op.attr(kCountPadsAttr);
    const std::string instance =
        fmt::format("{}<{}, {}, {}>", op.is(tensor::kPoolOp) ? "pool" : "pool_gradient",
                    template_type(s.output_dtype()), lanes, op.attr(kKindAttr) == Reduction::Max);
    function = device_function("windows.cuh", instance, type);
  }

  WindowArguments window;
  std::shared_ptr<const Task> function;
};

Launch pool(const Operation& op, const Signature& s, Queue& queue) {
  return {[&queue, pooling = Pooling(op, s, "WindowArguments")](const Call& call) {
    WindowArguments a = pooling.window;
    std::tie(a.from, a.to) = std::tuple(call.inputs[0], call.outputs[0]);
    queue.add(pooling.function, words_of(grid_for(a.count), a));
  }};
}

Launch pool_gradient(const Operation& op, const Signature& s, Queue& queue) {
  if (element_count(s.input_shape(0)) == 0) return {};
  return {[&queue, pooling = Pooling(op, s, "WindowGradientArguments")](const Call& call) {
    const WindowArguments backward = reversed(pooling.window);
    WindowGradientArguments a = {pooling.window, backward, call.outputs[0], backward.count};
    std::tie(a.backward.from, a.forward.from) = std::tuple(call.inputs[0], call.inputs[1]);
    queue.add(pooling.function, words_of(grid_for(a.count), a));
  }};
}

/// The levels of a quantised image.
std::vector<Operation*> alone_if_max(Operation& op) {
  return op.attr(kKindAttr) == Reduction::Max ? std::vector{&op} : std::vector<Operation*>();
}

}  // namespace

WindowArguments window_arguments(const Operation& op, const Signature& signature) {
  const tensor::Window window = tensor::window_of(op, std::span(signature.inputs).first(op.operands().size()));
  WindowArguments a = {.count = product(window.output_dims()).value(),
                       .input_channels = window.input_channels.value(),
                       .output_channels = window.output_channels.value(),
                       .groups = op.has_attr(kGroupsAttr) ? op.attr(kGroupsAttr) : 1};
  auto* axis = std::fill_n(a.axes, kMaxSpatialAxes - window.axes.size(), WindowArguments::Axis{1, 1, 1, 1, 1, 0});
  for (const tensor::WindowAxis& own : window.axes) {
    *axis++ = {own.input.value(), own.output.value(), own.kernel.value(),
               own.stride,        own.dilation,       own.pad_before.value()};
  }
  return a;
}

WindowArguments reversed(WindowArguments window) {
  int64_t output_size = window.output_channels, input_size = window.input_channels;
  for (WindowArguments::Axis& axis : window.axes) {
    output_size *= axis.output;
    input_size *= axis.input;
    std::swap(axis.input, axis.output);
  }
  std::swap(window.input_channels, window.output_channels);
  window.count = window.count / output_size * input_size;
  return window;
}

Kernels pooling_kernels() {
  const Strings layouts = {std::string(tensor::kChannelsLast)};
  return {{tensor::kPoolOp, kFloats, per_shape<pool>, layouts},
          {tensor::kPoolOp, {DType::U8}, per_shape<pool>, layouts, alone_if_max},
          {tensor::kPoolGradientOp, kFloats, per_shape<pool_gradient>, layouts}};
}

}  // namespace pirogue::cuda
