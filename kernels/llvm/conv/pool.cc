#include <cmath>

#include "dialects/expr/statements.h"
#include "dialects/expr/transforms/schedule.h"
#include "dialects/expr/transforms/simplify.h"
#include "kernels/fused/nests.h"
#include "kernels/llvm/algorithms.h"
#include "kernels/llvm/conv/conv_shape.h"
#include "kernels/llvm/jit/kernel_builder.h"
#include "kernels/partition.h"

namespace pirogue::jit {
namespace {

/// The microkernel pools one line of the result.
struct PoolBuffers {
  /// From the first line under the windows.
  const void* image;
  void* result;
};

struct PoolSizes {
  int64_t channels, input_height, input_width, output_width, kernel_width, stride, pad;
  /// How many lines and planes of the image the windows cover, and how many lines in all with the padding.
  int64_t lines, planes, padded_lines;
};

struct PoolConfig {
  DType dtype, accumulator_dtype;
  bool is_max, counts_pads, has_planes;
};

Scalar fold_window(KernelBuilder& b, const PoolConfig& config, Value* image, Scalar first, Scalar last,
                   Scalar channel) {
  const auto fold_plane = [&](Scalar z, const Scalars& before) {
    return b.fold(0, b.size(&PoolSizes::lines), 1, before, [&](Scalar y, const Scalars& above) {
      return b.fold(first, last, 1, above, [&](Scalar x, const Scalars& total) {
        const Scalar pixel = (z * b.size(&PoolSizes::input_height) + y) * b.size(&PoolSizes::input_width) + x;
        const Scalar element =
            b.load(image, pixel * b.size(&PoolSizes::channels) + channel).widened().cast(config.accumulator_dtype);
        return Scalars{config.is_max ? maximum(total[0], element) : total[0] + element};
      });
    });
  };
  const Tensor identity =
      Tensor::of_floats(config.accumulator_dtype, {}, {config.is_max && is_float(config.dtype) ? -INFINITY : 0});
  const Scalars start = {Scalar(b.builder(), expr::constant(b.builder(), identity))};
  return (config.has_planes ? b.fold(0, b.size(&PoolSizes::planes), 1, start, fold_plane)
                            : fold_plane(b.index(0), start))[0];
}

void build_pool(KernelBuilder& b, const PoolConfig& config) {
  Value *image = b.buffer("image", config.dtype), *result = b.buffer("result", config.dtype);
  const Scalar width = b.size(&PoolSizes::input_width), pad = b.size(&PoolSizes::pad),
               channels = b.size(&PoolSizes::channels);
  b.loop(0, b.size(&PoolSizes::output_width), 1, [&](Scalar x) {
    const Scalar start = x * b.size(&PoolSizes::stride) - pad, end = start + b.size(&PoolSizes::kernel_width);
    const Scalar first = at_least(start, 0), last = at_most(end, width);
    const Scalar area = config.counts_pads ? b.size(&PoolSizes::padded_lines) * (at_most(end, width + pad) - start)
                                           : b.size(&PoolSizes::planes) * b.size(&PoolSizes::lines) * (last - first);
    b.loop(0, channels, 1, [&](Scalar channel) {
      const Scalar total = fold_window(b, config, image, first, last, channel);
      const Scalar pooled = config.is_max ? total : (total / area.cast(total.dtype())).cast(DType::F32);
      b.store(result, x * channels + channel, pooled.cast(config.dtype));
    });
    expr::vectorize(expr::loops_in(b.builder().block()).front(),
                    b.lanes() * (is_float(config.dtype) ? 1 : sizeof(float)));
  });
}

Microkernel pool_microkernel(const Operation& op) {
  const bool is_max = op.attr(kKindAttr) == Reduction::Max;
  // A long sum in f32 would drift.
  const bool is_long_sum = !is_max && element_count(op.attr(kKernelAttr)) > fused::kTermsInBlock;
  const PoolConfig config = {.dtype = op.result()->dtype(),
                             .accumulator_dtype = is_long_sum ? DType::F64 : wide(op.result()->dtype()),
                             .is_max = is_max,
                             .counts_pads = op.attr(kCountPadsAttr),
                             .has_planes = op.attr(kKernelAttr).size() == 3};
  return {.name = is_max ? "max_pool" : "mean_pool",
          .key = fmt::format("{} {} {} {}", config.dtype, is_long_sum, config.counts_pads, config.has_planes),
          .build = [=](KernelBuilder& b) { build_pool(b, config); },
          .optimize = expr::simplify_loops};
}

/// What one window covers along an axis: its first index and count in the input, and its count with the padding.
struct Extent {
  int64_t first, count, padded;
};

Extent extent_of(const ConvAxis& axis, int64_t output) {
  const int64_t start = output * axis.stride - axis.pad, end = start + axis.kernel, first = std::max<int64_t>(start, 0);
  return {first, std::min(end, axis.input) - first, std::min(end, axis.input + axis.pad) - start};
}

Launch prepare(const CompiledMicrokernel& microkernel, const ConvShape& s, int64_t element_bytes) {
  // The fallback takes windows that hold nothing but padding.
  for (const ConvAxis& axis : {s.z, s.y, s.x}) {
    if (extent_of(axis, 0).count <= 0 || extent_of(axis, axis.output - 1).count <= 0) return {};
  }
  // A load and an addition for each element of each window.
  const int64_t grain = grain_for(2 * s.x.output * s.input_channels * s.x.kernel * s.y.kernel * s.z.kernel);
  return {[=, &microkernel, pixel_bytes = s.input_channels * element_bytes](const Call& call) {
    parallel_for(s.batch * s.z.output * s.y.output, grain, [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const Extent lines = extent_of(s.y, line % s.y.output), planes = extent_of(s.z, line / s.y.output % s.z.output);
        const int64_t first = (line / s.y.output / s.z.output * s.z.input + planes.first) * s.y.input + lines.first;
        microkernel(
            PoolBuffers{.image = static_cast<const std::byte*>(call.inputs[0]) + first * s.x.input * pixel_bytes,
                        .result = static_cast<std::byte*>(call.outputs[0]) + line * s.x.output * pixel_bytes},
            PoolSizes{.channels = s.input_channels,
                      .input_height = s.y.input,
                      .input_width = s.x.input,
                      .output_width = s.x.output,
                      .kernel_width = s.x.kernel,
                      .stride = s.x.stride,
                      .pad = s.x.pad,
                      .lines = lines.count,
                      .planes = planes.count,
                      .padded_lines = lines.padded * planes.padded});
      }
    });
  }};
}

Kernel compile(const Site& site) {
  return [microkernel = CompiledMicrokernel(pool_microkernel(site.root())), &op = site.root()](const Signature& s) {
    return prepare(microkernel, conv_shape(op, s), static_cast<int64_t>(size_of(s.output_dtype())));
  };
}

}  // namespace

const Algorithm kPooling = {
    .compile = compile, .microkernels = [](const Site& site) { return Microkernels{pool_microkernel(site.root())}; }};

}  // namespace pirogue::jit
