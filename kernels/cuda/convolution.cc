#include <algorithm>
#include <array>
#include <cstring>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/window.h"
#include "kernels/cuda/cudnn_graph.h"
#include "kernels/cuda/epilogue.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/source.h"
#include "kernels/cuda/strided_copy.h"
#include "kernels/cuda/windows.h"
#include "kernels/loop_nest.h"
#include "support/tally.h"
#include "support/text.h"

namespace pirogue::cuda {
namespace {

/// Charged to the frame's kernel cache. An estimate: cuDNN does not report a plan's size.
constexpr size_t kPlanBytes = size_t{32} << 10;

Tensor with_channels_last(const Tensor& filter) {
  const auto [outer, channels, area] = around_axis(filter.shape(), 1);
  const size_t size = size_of(filter.dtype());
  const Tensor packed(filter.dtype(), {outer, area, channels});
  for (int64_t at = 0; at < filter.size(); ++at) {
    const int64_t from = (at / (area * channels) * channels + at % channels) * area + at / channels % area;
    std::memcpy(packed.data() + at * size, filter.data() + from * size, size);
  }
  return packed;
}

/// A convolution's shapes, extended to the two spatial axes that cuDNN requires.
struct Geometry {
  Shape input, filter, output;
  ConvolutionParams params;

  Geometry(const WindowArguments& a, int64_t batch, Shape stored_filter, bool is_transposed)
      : input{batch, a.input_channels}, filter(std::move(stored_filter)), output{batch, a.output_channels} {
    const size_t count = std::max<size_t>(filter.size() - 2, 2);
    filter.resize(2);
    for (const WindowArguments::Axis& axis : std::span(a.axes).last(count)) {
      input.push_back(axis.input);
      filter.push_back(axis.kernel);
      output.push_back(axis.output);
      params.strides.push_back(axis.stride);
      params.dilations.push_back(axis.dilation);
      params.pads_before.push_back(axis.pad);
      // Any padding in [needed, needed + stride) gives the same output. Most engines require it symmetric.
      const int64_t wide = is_transposed ? axis.output : axis.input, narrow = is_transposed ? axis.input : axis.output;
      const int64_t needed = (narrow - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1 - wide - axis.pad;
      params.pads_after.push_back(std::clamp(axis.pad, needed, needed + axis.stride - 1));
    }
  }

  void tally_no_plan(std::string_view what, DType dtype) const {
    tally_fallback(std::string(what), fmt::format("cuDNN has no plan for {}{} by {}, with strides {}", dtype,
                                                  bracketed(input), bracketed(filter), bracketed(params.strides)));
  }
};

/// Transposes [outer, size, inner] to [outer, inner, size].
void transpose_matrices(Queue& queue, size_t size, const AroundAxis& sizes, const void* from, const void* to) {
  const Shape shape = {sizes.outer, sizes.inner, sizes.size};
  copy_strided(queue, size, shape, {from, {sizes.size * sizes.inner, 1, sizes.inner}}, {to, dense_strides(shape)});
}

/// Forward and backward-data convolution. The backward-data pass of a transposed convolution is a forward one.
class Convolution {
 public:
  Convolution(const Site& site, bool allows_tf32)
      : op_(site.root()),
        is_gradient_(op_.is(tensor::kConvInputGradientOp)),
        is_transposed_(tensor::is_transposed(op_) != is_gradient_),
        allows_tf32_(allows_tf32),
        epilogue_(site) {
    if (const Weight* filter = site.inputs[1]->constant()) packed_filter_ = upload(with_channels_last(filter->load()));
  }

  Launch prepare(const Signature& s) const {
    if (element_count(s.input_shape(0)) == 0) return {};
    const WindowArguments forward = window_arguments(op_, s), window = is_gradient_ ? reversed(forward) : forward;
    const Geometry geometry(window, s.input_shape(0)[0], s.input_shape(1), is_transposed_);
    const bool is_depthwise = !is_transposed_ && window.groups > 1 && window.groups == window.input_channels &&
                              window.groups == window.output_channels;
    const Launch launch =
        is_depthwise ? epilogue_.after(by_depthwise_kernel(window, s), s) : by_best_plan(geometry, window, s);
    return launch.run ? with_packed_filter(launch, s) : Launch();
  }

 private:
  Launch by_best_plan(const Geometry& geometry, const WindowArguments& window, const Signature& s) const {
    const bool may_fuse = !epilogue_.is_empty() && epilogue_.fits(s);
    if (Launch fused = may_fuse ? by_cudnn(geometry, s, true) : Launch(); fused.run) return fused;
    Launch alone = by_cudnn(geometry, s, false);
    if (!alone.run) {
      geometry.tally_no_plan("a plain convolution kernel", s.output_dtype());
      alone = by_fallback_kernel(window, s);
    } else if (may_fuse) {
      geometry.tally_no_plan("an epilogue apart from its convolution", s.output_dtype());
    }
    return epilogue_.after(std::move(alone), s);
  }

  /// cuDNN's precompiled fused engines match only convolution + residual + bias. Without a residual, the output stands
  /// in for it with a scale of zero. It is cleared first, since an engine may still read it.
  CudnnPlan plan(const Geometry& g, const Signature& s, bool with_epilogue) const {
    CudnnGraph graph(Queue::of(s), s.output_dtype());
    const auto x = graph.memory_tensor(g.input), filter = graph.memory_tensor(g.filter),
               y = graph.memory_tensor(g.output);
    const auto convolved = with_epilogue ? graph.virtual_tensor(g.output) : y;
    is_transposed_ ? graph.backward_data(g.params, x, filter, convolved)
                   : graph.forward(g.params, x, filter, convolved);
    if (!with_epilogue) return graph.plan(allows_tf32_);

    const auto with_residual = graph.virtual_tensor(g.output);
    graph.add(convolved, graph.memory_tensor(g.output), epilogue_.residual() ? 1 : 0, with_residual);
    Shape channels(g.output.size(), 1);
    channels[1] = g.output[1];
    graph.add(with_residual, graph.memory_tensor(channels), 1, y);
    return graph.plan(allows_tf32_);
  }

  Launch by_cudnn(const Geometry& geometry, const Signature& s, bool with_epilogue) const {
    const CudnnPlan found = unless_unsupported([&] { return plan(geometry, s, with_epilogue); });
    if (!found.task) return {};
    const size_t bytes = element_count(s.output_shape()) * size_of(s.output_dtype());
    const auto run = [=, this, &queue = Queue::of(s)](const Call& call) {
      if (with_epilogue && !epilogue_.residual()) queue.fill_with_zeros(call.outputs[0], bytes);
      Words words = words_of(call.inputs[0], call.inputs[1], call.outputs[0]);
      if (with_epilogue) {
        append_words(words, epilogue_.residual() ? call.inputs[*epilogue_.residual()] : call.outputs[0]);
      }
      if (with_epilogue) append_words(words, call.inputs[*epilogue_.bias()]);
      append_words(words, call.scratch);
      queue.add(found.task, std::move(words));
    };
    return {run, found.workspace_bytes, kPlanBytes};
  }

  static Launch by_own_kernel(const std::string& instance, WindowArguments a, const Signature& s) {
    return {[a, function = device_function("windows.cuh", instance, "WindowArguments"),
             &queue = Queue::of(s)](const Call& call) mutable {
      std::tie(a.from, a.filter, a.to) = std::tuple(call.inputs[0], call.inputs[1], call.outputs[0]);
      queue.add(function, words_of(grid_for(a.count), a));
    }};
  }

  Launch by_fallback_kernel(const WindowArguments& a, const Signature& s) const {
    return by_own_kernel(fmt::format("convolve<{}, {}>", template_type(s.output_dtype()), is_transposed_), a, s);
  }

  /// cuDNN's fast depthwise engines compile for each shape, and are skipped.
  static Launch by_depthwise_kernel(WindowArguments a, const Signature& s) {
    const size_t size = size_of(s.output_dtype());
    const auto lanes = static_cast<int64_t>(widest_access(a.input_channels * size) / size);
    a.count /= lanes;
    a.output_channels = a.input_channels /= lanes;
    return by_own_kernel(fmt::format("depthwise<{}, {}>", template_type(s.output_dtype()), lanes), a, s);
  }

  /// Passes `launch` the filter in channels-last layout. A filter that is not constant is transposed on each run.
  Launch with_packed_filter(Launch launch, const Signature& s) const {
    const AroundAxis filter = around_axis(s.input_shape(1), 1);
    const size_t size = size_of(s.output_dtype()), offset = whole_blocks(launch.scratch_bytes);
    if (!packed_filter_) launch.scratch_bytes = offset + element_count(s.input_shape(1)) * size;
    launch.run = [=, this, &queue = Queue::of(s), run = std::move(launch.run)](const Call& call) {
      std::vector<const void*> inputs(call.inputs.begin(), call.inputs.end());
      inputs[1] = packed_filter_ ? packed_filter_.get() : advanced(call.scratch, 1, offset);
      if (!packed_filter_) transpose_matrices(queue, size, filter, call.inputs[1], inputs[1]);
      run({inputs, call.outputs, call.scratch});
    };
    return launch;
  }

  const Operation& op_;
  bool is_gradient_, is_transposed_, allows_tf32_;
  Epilogue epilogue_;
  std::shared_ptr<std::byte> packed_filter_;
};

template <bool kAllowsTf32>
Kernel compile_convolution(const Site& site) {
  return [convolution = std::make_shared<Convolution>(site, kAllowsTf32)](const Signature& s) {
    return convolution->prepare(s);
  };
}

/// Backward-filter convolution, from the input and the output's gradient. The result is channels-last.
Launch backward_filter_by_cudnn(const Geometry& g, const Signature& s, bool allows_tf32) {
  const CudnnPlan found = unless_unsupported([&] {
    CudnnGraph graph(Queue::of(s), s.output_dtype());
    const auto x = graph.memory_tensor(g.input), y = graph.memory_tensor(g.output),
               filter = graph.memory_tensor(g.filter);
    graph.backward_filter(g.params, x, y, filter);
    return graph.plan(allows_tf32);
  });
  if (!found.task) return {};
  const auto run = [found, &queue = Queue::of(s)](const Call& call) {
    queue.add(found.task, words_of(call.inputs[0], call.inputs[1], call.outputs[0], call.scratch));
  };
  return {run, found.workspace_bytes, kPlanBytes};
}

Launch backward_filter_fallback(const WindowArguments& window, const Signature& s) {
  const auto function = device_function(
      "windows.cuh", fmt::format("filter_gradient<{}>", template_type(s.output_dtype())), "WindowGradientArguments");
  WindowGradientArguments a = {window, reversed(window), nullptr, element_count(s.output_shape())};
  return {[a, function, &queue = Queue::of(s)](const Call& call) mutable {
    std::tie(a.forward.from, a.backward.from, a.to) = std::tuple(call.inputs[0], call.inputs[1], call.outputs[0]);
    queue.add(function, words_of(grid_for(a.count), a));
  }};
}

/// For a transposed convolution, the input and the output's gradient swap roles.
template <bool kAllowsTf32>
Launch filter_gradient(const Operation& op, const Signature& s, Queue& queue) {
  if (element_count(s.input_shape(0)) == 0) return {};
  const bool is_transposed = tensor::is_transposed(op);
  const WindowArguments own = window_arguments(op, s), plain = is_transposed ? reversed(own) : own;
  const Geometry geometry(plain, s.input_shape(0)[0], s.output_shape(), false);
  Launch launch = backward_filter_by_cudnn(geometry, s, kAllowsTf32);
  if (!launch.run) {
    geometry.tally_no_plan("a plain kernel for a filter's gradient", s.output_dtype());
    launch = backward_filter_fallback(plain, s);
  }

  AroundAxis packed = around_axis(s.output_shape(), 1);
  std::swap(packed.size, packed.inner);
  const size_t size = size_of(s.output_dtype()), bytes = whole_blocks(element_count(s.output_shape()) * size);
  launch.scratch_bytes += bytes;
  launch.run = [=, &queue, run = std::move(launch.run)](const Call& call) {
    const std::array images = {call.inputs[is_transposed ? 0 : 1], call.inputs[is_transposed ? 1 : 0]};
    run({images, {&call.scratch, 1}, static_cast<std::byte*>(call.scratch) + bytes});
    transpose_matrices(queue, size, packed, call.scratch, call.outputs[0]);
  };
  return launch;
}

bool is_constant_filter(const Operation& op, size_t operand) {
  return op.has(Trait::Product) && operand == 1 && op.operand(1)->constant();
}

}  // namespace

Kernels convolution_kernels(const KernelOptions& options) {
  KernelDef plain = {.op = tensor::kConvOp,
                     .dtypes = {DType::F16, DType::BF16, DType::F32},
                     .compile = options.allows_tf32 ? compile_convolution<true> : compile_convolution<false>,
                     .layouts = {std::string(tensor::kChannelsLast)},
                     .claim = [](Operation& op) { return Epilogue::claim(op, {.needs_bias = true}); },
                     .reads_on_host = is_constant_filter};
  KernelDef transposed = plain;
  transposed.op = tensor::kConvTransposeOp;
  transposed.claim = nullptr;
  KernelDef of_input = transposed;
  of_input.op = tensor::kConvInputGradientOp;
  const KernelDef of_filter = {
      tensor::kConvFilterGradientOp, plain.dtypes,
      options.allows_tf32 ? per_shape<filter_gradient<true>> : per_shape<filter_gradient<false>>, plain.layouts};
  return {plain, transposed, of_input, of_filter};
}

}  // namespace pirogue::cuda
