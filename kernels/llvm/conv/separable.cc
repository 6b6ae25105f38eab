// A depthwise convolution and the 1x1 one after it, a few strips at a time, so that the activations between them stay
// in L1.

#include "dialects/tensor/ops.h"
#include "kernels/llvm/algorithms.h"
#include "kernels/llvm/conv/depthwise.h"
#include "kernels/llvm/gemm/gemm.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

struct SeparableConv {
  DepthwiseConv depthwise;
  PackedGemm pointwise;

  Launch prepare(const ConvShape& shape) const {
    const Strips strips(shape);
    const int64_t pixels = strips.count() * strips.max_pixels(), pixel_bytes = pointwise.k() * sizeof(float);
    const Partition partition(
        {.rows = strips.count(),
         .max_block_rows = std::min(cpu_target().l1_bytes / pixel_bytes, kMaxBlockRows) / strips.max_pixels(),
         .work = pixels * (depthwise.work_per_pixel() + pointwise.k() * pointwise.padded_n())});
    return launch_tasks(
        partition, partition.block_rows() * strips.max_pixels() * pixel_bytes,
        [this, strips](const Call& call, const Partition::Task& task) { compute(call, strips, task.rows); });
  }

  void compute(const Call& call, const Strips& strips, Range block) const {
    auto* activations = static_cast<float*>(call.scratch);
    std::array<int64_t, kMaxBlockRows> pixels;
    int64_t m = 0;
    for (int64_t i = block.begin; i < block.end; ++i) {
      const Strip strip = strips[i];
      depthwise.compute(strips.shape(), call.inputs[0], strip, activations + m * pointwise.k(), strip.columns);
      for (int64_t y = 0; y < strip.rows; ++y) {
        for (int64_t x = 0; x < strip.columns; ++x) pixels[m++] = strip.first + y * strips.shape().x.output + x;
      }
    }
    pointwise(
        {.data = activations, .m = m, .segment_size = pointwise.k(), .lda = pointwise.k(), .c_rows = pixels.data()},
        pointwise.panels(), pointwise.result(call, 0));
  }
};

Kernel compile(const Site& site) {
  const Operation &first = site.root(), &second = second_conv_of(site);
  const Weight& filter = *second.operand(1)->constant();
  const auto conv = std::make_shared<SeparableConv>(SeparableConv{
      .depthwise = {*first.operand(1)->constant(), depthwise_config(first, DType::F32), Epilogue(site, first)},
      .pointwise = {
          filter, {.k = filter.shape()[1], .n = filter.shape()[0], .is_transposed = true}, Epilogue(site, second)}});
  return [conv, &first](const Signature& s) { return conv->prepare(conv_shape(first, s)); };
}

Microkernels microkernels(const Site& site) {
  const Operation &first = site.root(), &second = second_conv_of(site);
  return {depthwise_microkernel(depthwise_config(first, DType::F32), Epilogue(site, first)),
          gemm_microkernel(register_tile_for(second.operand(1)->constant()->shape()[0])),
          epilogue_microkernel(Epilogue(site, second))};
}

}  // namespace

const Operation& second_conv_of(const Site& site) {
  return **std::find_if(site.ops.begin() + 1, site.ops.end(),
                        [](const Operation* op) { return op->is(tensor::kConvOp); });
}

const Algorithm kSeparableConv = {.compile = compile, .microkernels = microkernels, .packed_operands = {1}};

}  // namespace pirogue::jit
