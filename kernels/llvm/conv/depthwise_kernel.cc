#include "kernels/llvm/conv/depthwise_kernel.h"

#include <algorithm>
#include <array>

#include "dialects/attributes.h"
#include "kernels/llvm/conv/depthwise_generator.h"
#include "kernels/llvm/gemm/epilogue.h"
#include "support/target.h"
#include "support/threads.h"

namespace pirogue::jit {
namespace {

// The code is unrolled along the window, and over the epilogue for each pixel of a tile.
constexpr int64_t kWidestKernel = 11, kLargestStride = 2;

constexpr int64_t kRowsInStrip = 6;
/// Multiplications that are worth handing to another thread.
constexpr int64_t kWorkPerThread = 1 << 17;

Tensor pack(const Tensor& filter, const std::vector<Floats>& parameters) {
  const int64_t lanes = float_lanes(), channels = filter.shape()[0], taps = filter.size() / channels;
  const Shape shape = {(channels + lanes - 1) / lanes, taps + std::ssize(parameters), lanes};
  const Floats weights = filter.floats();
  Floats packed(element_count(shape));
  for (int64_t slot = 0; slot < (channels < lanes ? channels : shape[0] * lanes); ++slot) {
    const int64_t channel = std::min(slot / lanes * lanes, std::max<int64_t>(channels - lanes, 0)) + slot % lanes;
    double* first = &packed[slot / lanes * shape[1] * lanes + slot % lanes];
    for (int64_t tap = 0; tap < taps; ++tap) first[tap * lanes] = weights[channel * taps + tap];
    for (int64_t i = 0; i < std::ssize(parameters); ++i) {
      first[(taps + i) * lanes] = parameters[i][channel % parameters[i].size()];
    }
  }
  return Tensor::of_floats(DType::F32, shape, packed);
}

}  // namespace

bool is_depthwise(const Operation& conv) {
  const Weight* filter = conv.operand(1)->constant();
  if (!filter || filter->shape().size() != 4 || filter->size() == 0) return false;
  const Shape& shape = filter->shape();
  return shape[0] == conv.attr(kGroupsAttr) && shape[1] == 1 && shape[0] > 1 && shape[3] <= kWidestKernel &&
         conv.attr(kStridesAttr)[1] <= kLargestStride &&
         std::ranges::all_of(conv.attr(kDilationsAttr), [](int64_t dilation) { return dilation == 1; });
}

Depthwise::Depthwise(const Site& site, DType result_dtype)
    : conv_(site.root()), element_bytes_(static_cast<int64_t>(size_of(conv_.result()->dtype()))) {
  const Tensor filter = conv_.operand(1)->constant()->load();
  const DepthwiseKind kind = {filter.dtype(), result_dtype, filter.shape()[3], conv_.attr(kStridesAttr)[1],
                              filter.shape()[0] >= float_lanes()};
  const Epilogue epilogue(site, conv_);
  packed_ = pack(filter, epilogue.parameters());
  code_ = compile(fmt::format("depthwise {} {} {} {} {}", result_dtype, kind.kernel_width, kind.stride_x, kind.overlaps,
                              epilogue.key()),
                  [&](llvm::Module& module) { return generate_depthwise(kind, epilogue.formula(), module); });
}

Depthwise::Strips Depthwise::strips(const Signature& signature) const {
  return {*this, tensor::window_of(conv_, std::span(signature.inputs).first(2))};
}

Depthwise::Strips::Strips(const Depthwise& layer, const tensor::Window& window)
    : layer_(layer),
      images_(window.batch.value()),
      channels_(window.input_channels.value()),
      y_(window.axes[0]),
      x_(window.axes[1]),
      across_(ceil_div(x_.output, kDepthwiseTileWidth).value()),
      down_(ceil_div(y_.output, kRowsInStrip).value()) {}

int64_t Depthwise::Strips::most_pixels() const {
  return ceil_div(y_.output, down_).value() * std::min(kDepthwiseTileWidth, width());
}

Depthwise::Strip Depthwise::Strips::operator[](int64_t index) const {
  const int64_t height = y_.output.value(), image = index / across_ / down_, band = index / across_ % down_;
  const int64_t row = height * band / down_, column = index % across_ * kDepthwiseTileWidth;
  return {.first = (image * height + row) * width() + column,
          .image = image,
          .row = row,
          .column = column,
          .rows = height * (band + 1) / down_ - row,
          .columns = std::min(kDepthwiseTileWidth, width() - column)};
}

void Depthwise::Strips::compute(const void* images, const Strip& strip, void* to, int64_t line_pixels) const {
  static constexpr std::array<float, 16> kZeros{};
  const int64_t image_bytes = y_.input.value() * x_.input.value() * channels_ * layer_.element_bytes_;
  const DepthwiseStrip arguments = {.image = static_cast<const std::byte*>(images) + strip.image * image_bytes,
                                    .packed = reinterpret_cast<const float*>(layer_.packed_.data()),
                                    .zeros = kZeros.data(),
                                    .result = to,
                                    .channels = channels_,
                                    .image_height = y_.input.value(),
                                    .image_width = x_.input.value(),
                                    .kernel_height = y_.kernel.value(),
                                    .stride_y = y_.stride,
                                    .result_row_step = line_pixels * channels_,
                                    .y = strip.row * y_.stride - y_.pad_before.value(),
                                    .x = strip.column * x_.stride - x_.pad_before.value(),
                                    .rows = strip.rows,
                                    .columns = strip.columns};
  reinterpret_cast<DepthwiseFunction>(layer_.code_->entry)(&arguments);
}

Kernel compile_depthwise(const Site& site) {
  return [layer = std::make_shared<Depthwise>(site, site.outputs[0]->dtype())](const Signature& signature) {
    const auto pixel_bytes = static_cast<int64_t>(signature.output_shape().back() * size_of(signature.output_dtype()));
    const Depthwise::Strips strips = layer->strips(signature);
    const int64_t workers = workers_for(strips.count() * strips.most_pixels() * strips.pixel_work(), kWorkPerThread);
    return Launch{[=](const Call& call) {
      share_tasks(strips.count(), workers, [&](int64_t /*worker*/, int64_t i) {
        const Depthwise::Strip strip = strips[i];
        strips.compute(call.inputs[0], strip, static_cast<std::byte*>(call.outputs[0]) + strip.first * pixel_bytes,
                       strips.width());
      });
    }};
  };
}

}  // namespace pirogue::jit
