#include "kernels/llvm/conv/depthwise.h"

#include "dialects/tensor/quantization.h"
#include "kernels/llvm/algorithms.h"
#include "kernels/llvm/gemm/gemm.h"
#include "support/halves.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

constexpr int64_t kRowsPerStrip = 6;

Launch prepare(const DepthwiseConv& conv, const ConvShape& shape, size_t element_bytes, bool has_zero_point) {
  const Strips strips(shape);
  const int64_t work_per_strip = strips.max_pixels() * conv.work_per_pixel();
  const Partition partition(
      {.rows = strips.count(), .max_block_rows = grain_for(work_per_strip), .work = strips.count() * work_per_strip});
  return launch_tasks(partition, 0, [=, &conv](const Call& call, const Partition::Task& task) {
    for (int64_t i = task.rows.begin; i < task.rows.end; ++i) {
      const Strip strip = strips[i];
      std::byte* to = static_cast<std::byte*>(call.outputs[0]) + strip.first * shape.output_channels * element_bytes;
      conv.compute(shape, call.inputs[0], strip, to, shape.x.output,
                   has_zero_point ? *static_cast<const int32_t*>(call.inputs[tensor::kActivationZero]) : 0);
    }
  });
}

/// The levels of an integer convolution's filter, less their zero points.
Weight centred_filter(const Operation& conv) {
  const Weight& filter = *conv.operand(tensor::kWeights)->constant();
  const Floats zeros = conv.operand(tensor::kWeightZero)->constant()->floats();
  Floats levels = filter.floats();
  for (size_t i = 0; i < levels.size(); ++i) levels[i] -= zeros[i / (levels.size() / zeros.size())];
  return Tensor::of_floats(DType::F32, filter.shape(), levels);
}

Kernel compile(const Site& site) {
  const Operation& op = site.root();
  const Epilogue epilogue(site, op);
  const DType dtype = epilogue.result_dtype();
  const bool is_integer = op.is(tensor::kIntegerConvOp);
  const auto conv = std::make_shared<DepthwiseConv>(is_integer ? centred_filter(op) : *op.operand(1)->constant(),
                                                    depthwise_config(op, dtype), epilogue);
  return [=, &op](const Signature& s) { return prepare(*conv, conv_shape(op, s), size_of(dtype), is_integer); };
}

Microkernels microkernels(const Site& site) {
  const Operation& op = site.root();
  const Epilogue epilogue(site, op);
  return {depthwise_microkernel(depthwise_config(op, epilogue.result_dtype()), epilogue)};
}

}  // namespace

Strips::Strips(const ConvShape& shape)
    : shape_(shape),
      across_(divide_up(shape.x.output, kDepthwiseTileWidth)),
      down_(divide_up(shape.y.output, kRowsPerStrip)) {}

int64_t Strips::max_pixels() const {
  return divide_up(shape_.y.output, down_) * std::min(kDepthwiseTileWidth, shape_.x.output);
}

Strip Strips::operator[](int64_t index) const {
  const int64_t height = shape_.y.output, width = shape_.x.output;
  const int64_t image = index / across_ / down_, band = index / across_ % down_;
  const int64_t row = height * band / down_, column = index % across_ * kDepthwiseTileWidth;
  return {.first = (image * height + row) * width + column,
          .image = image,
          .row = row,
          .column = column,
          .rows = height * (band + 1) / down_ - row,
          .columns = std::min(kDepthwiseTileWidth, width - column)};
}

DepthwiseConfig depthwise_config(const Operation& conv, DType result_dtype) {
  const Shape& filter = conv.operand(1)->constant()->shape();
  return {.image_dtype = conv.operand(0)->dtype(),
          .result_dtype = result_dtype,
          .kernel_width = filter.back(),
          .stride_x = conv.attr(kStridesAttr).back(),
          .overlaps = filter[0] >= float_lanes()};
}

DepthwiseSizes depthwise_sizes(const ConvShape& shape, const Strip& strip, int64_t row_pixels, int64_t column_pixels,
                               int64_t zero_point) {
  const int64_t pad_top = std::max<int64_t>(shape.y.pad, 0), pad_left = std::max<int64_t>(shape.x.pad, 0);
  return {.channels = shape.input_channels,
          .image_height = shape.y.input,
          .image_width = shape.x.input,
          .kernel_height = shape.y.kernel,
          .stride_y = shape.y.stride,
          .y = strip.row * shape.y.stride + pad_top - shape.y.pad,
          .x = strip.column * shape.x.stride + pad_left - shape.x.pad,
          .pad_top = pad_top,
          .pad_left = pad_left,
          .rows = strip.rows,
          .columns = strip.columns,
          .row_stride = row_pixels * shape.input_channels,
          .column_stride = column_pixels * shape.input_channels,
          .zero_point = zero_point};
}

DepthwiseConv::DepthwiseConv(const Weight& filter, const DepthwiseConfig& config, const Epilogue& epilogue)
    : element_bytes_(static_cast<int64_t>(size_of(config.image_dtype))),
      filter_(pack_weight(filter, {.k = filter.size() / filter.shape()[0],
                                   .n = filter.shape()[0],
                                   .is_transposed = true,
                                   .nr = float_lanes(),
                                   .overlaps = config.overlaps})),
      parameters_(pack_parameters(epilogue, filter.shape()[0])),
      microkernel_(depthwise_microkernel(config, epilogue)) {}

void DepthwiseConv::compute(const ConvShape& shape, const void* images, const Strip& strip, void* to,
                            int64_t row_pixels, int64_t zero_point) const {
  const int64_t image_bytes = shape.y.input * shape.x.input * shape.input_channels * element_bytes_;
  microkernel_(DepthwiseBuffers{.image = static_cast<const std::byte*>(images) + strip.image * image_bytes,
                                .filter = floats_of(filter_),
                                .result = {floats_of(parameters_), {static_cast<std::byte*>(to)}}},
               depthwise_sizes(shape, strip, row_pixels, 1, zero_point));
}

const Algorithm kDepthwiseConv = {.compile = compile, .microkernels = microkernels, .packed_operands = {1}};

}  // namespace pirogue::jit
