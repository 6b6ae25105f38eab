// A GEMM whose B changes from call to call, as in training. Each task packs a few panels at a time, just before it
// reads them, so that they never leave L2.

#include <cmath>

#include "dialects/tensor/ops.h"
#include "kernels/llvm/algorithms.h"
#include "kernels/llvm/gemm/gemm.h"
#include "kernels/loop_nest.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

/// The range of KC, the block size where K is split. Rounding is least at the square root of K.
constexpr int64_t kMinKc = 256, kMaxKc = 4096;
/// Keeps the rows of a transposed A out of each other's cache sets when KC is a power of two.
constexpr int64_t kRowPadding = 16;

struct BatchedShape {
  int64_t m, n, k;
  bool is_a_transposed, is_b_transposed;
  /// Over the batch, with the strides of A and B in matrices.
  LoopNest batch;
};

class DynamicGemm {
 public:
  /// `epilogue` may be null.
  DynamicGemm(BatchedShape shape, const Epilogue* epilogue)
      : s_(std::move(shape)),
        gemm_(s_.n, epilogue ? *epilogue : Epilogue::none()),
        kc_(epilogue ? s_.k : kc_for(s_)),
        packed_panels_(
            std::clamp<int64_t>(cpu_target().l2_bytes / 8 / sizeof(float) / kc_ / gemm_.nr(), 1, gemm_.panels().end)),
        partition_({.batch = element_count(s_.batch.sizes()),
                    .rows = s_.m,
                    .tile_rows = gemm_.mr(),
                    .max_block_rows = Gemm::rows_in_l2(kc_),
                    .panels = gemm_.panels().end,
                    .work = element_count(s_.batch.sizes()) * gemm_.work(s_.m, s_.k),
                    .prefers_splitting_panels = s_.n > s_.m,
                    .packs_in_each_task = true}) {
    if (kc_ < s_.k) accumulating_.emplace(s_.n, Epilogue::adding());
  }

  size_t scratch_bytes() const { return partition_.workers() * worker_floats() * sizeof(float); }

  void operator()(const Call& call) {
    gemm_.read_variables(call);
    partition_.for_each([&](int64_t worker, const Partition::Task& task) {
      multiply(call, task, static_cast<float*>(call.scratch) + worker * worker_floats());
    });
  }

 private:
  static int64_t kc_for(const BatchedShape& s) {
    if (s.k <= (s.is_a_transposed ? kMinKc : kMaxUnsplitK)) return s.k;
    return divide_up(s.k, divide_up(s.k, std::clamp<int64_t>(std::lround(std::sqrt(s.k)), kMinKc, kMaxKc)));
  }

  int64_t packed_floats() const { return packed_panels_ * gemm_.nr() * kc_; }
  int64_t worker_floats() const {
    return round_up(packed_floats() + (s_.is_a_transposed ? partition_.block_rows() * (kc_ + kRowPadding) : 0),
                    kCacheLine / sizeof(float));
  }

  const float* matrix(const Call& call, size_t operand, int64_t item) const {
    const LoopNest& nest = s_.batch;
    const int64_t index =
        nest.row_offset(operand, item / nest.columns()) + item % nest.columns() * nest.column_stride(operand);
    return static_cast<const float*>(call.inputs[operand]) + index * s_.k * (operand == 0 ? s_.m : s_.n);
  }

  ABlock a_block(const float* a, Range rows, Range k, float* scratch) const {
    if (!s_.is_a_transposed) {
      return {.data = a + rows.begin * s_.k + k.begin, .m = rows.size(), .segment_size = k.size(), .lda = s_.k};
    }
    transpose({a + k.begin * s_.m + rows.begin, k.size(), rows.size(), s_.m}, scratch, kc_ + kRowPadding);
    return {.data = scratch, .m = rows.size(), .segment_size = k.size(), .lda = kc_ + kRowPadding};
  }

  Matrix b_block(const float* b, Range k, Range panels) const {
    const int64_t first = panels.begin * gemm_.nr(), count = std::min(panels.end * gemm_.nr(), s_.n) - first;
    return s_.is_b_transposed ? Matrix{b + first * s_.k + k.begin, count, k.size(), s_.k}
                              : Matrix{b + k.begin * s_.n + first, k.size(), count, s_.n};
  }

  void multiply(const Call& call, const Partition::Task& task, float* scratch) const {
    Epilogue::Target c = gemm_.result(call, (task.item * s_.m + task.rows.begin) * s_.n);
    if (accumulating_) c.residuals[0] = c.result;
    for_each_piece({0, s_.k}, kc_, [&](int64_t block, Range k) {
      const ABlock a = a_block(matrix(call, 0, task.item), task.rows, k, scratch + packed_floats());
      for (int64_t first = task.panels.begin; first < task.panels.end; first += packed_panels_) {
        const Range panels = {first, std::min(first + packed_panels_, task.panels.end)};
        pack_panels(b_block(matrix(call, 1, task.item), k, panels), s_.is_b_transposed, gemm_.nr(), scratch);
        (block == 0 ? gemm_ : *accumulating_).multiply(a, {scratch}, panels, c, s_.n);
      }
    });
  }

  BatchedShape s_;
  Gemm gemm_;
  /// Adds to C, for each block of K after the first.
  std::optional<Gemm> accumulating_;
  /// How much of K, and how many panels, are packed at a time.
  int64_t kc_, packed_panels_;
  Partition partition_;
};

BatchedShape batched_shape(const tensor::MatmulShape& shape) {
  const Shape batch = constant_values(shape.batch).value();
  return {.m = shape.rows.value(),
          .n = shape.columns.value(),
          .k = shape.depth.value(),
          .is_a_transposed = shape.left_transposed,
          .is_b_transposed = shape.right_transposed,
          .batch = LoopNest(batch, {broadcast_strides(constant_values(shape.left_batch).value(), batch),
                                    broadcast_strides(constant_values(shape.right_batch).value(), batch)})};
}

/// Of a 1x1 convolution or its gradient. An image is [pixels, channels], and the filter [out channels, in channels].
BatchedShape pointwise_shape(const Operation& op, const Signature& s) {
  const Shape image = s.input_shape(0);
  const int64_t pixels = element_count(Shape(image.begin(), image.end() - 1)), channels = image.back();
  const bool is_of_filter = op.is(tensor::kConvFilterGradientOp);
  return {.m = is_of_filter ? channels : pixels,
          .n = (is_of_filter ? s.input_shape(1) : s.output_shape()).back(),
          .k = is_of_filter ? pixels : channels,
          .is_a_transposed = is_of_filter,
          .is_b_transposed = op.is(tensor::kConvOp),
          .batch = LoopNest({}, {{}, {}})};
}

Kernel compile(const Site& site) {
  const auto epilogue = site.ops.size() > 1 ? std::make_shared<Epilogue>(site, site.root()) : nullptr;
  return [&op = site.root(), epilogue](const Signature& s) -> Launch {
    BatchedShape shape = op.is(tensor::kMatmulOp) ? batched_shape(gemm_shape(op, s.inputs[0].type, s.inputs[1].type))
                                                  : pointwise_shape(op, s);
    if (shape.k == 0) return {};
    DynamicGemm gemm(std::move(shape), epilogue.get());
    const size_t scratch_bytes = gemm.scratch_bytes();
    return {.run = std::move(gemm), .scratch_bytes = scratch_bytes};
  };
}

Microkernels microkernels(const Site& site) {
  const Operation& op = site.root();
  const Dim& n = op.is(tensor::kMatmulOp) ? op.operand(1)->type().dim(op.attr(kTransposeRightAttr) ? -2 : -1)
                                          : op.result()->type().dim(op.is(tensor::kConvFilterGradientOp) ? 1 : -1);
  if (site.ops.size() > 1) return gemm_microkernels(n, Epilogue(site, op));
  return gemm_microkernels(n, Epilogue::none()) + Microkernels{epilogue_microkernel(Epilogue::adding())};
}

}  // namespace

tensor::MatmulShape gemm_shape(const Operation& matmul, const Type& left, const Type& right) {
  tensor::MatmulShape shape = tensor::matmul_shape(matmul, left, right);
  if (shape.right_batch.empty() && !shape.left_transposed) {
    shape.rows = shape.rows * product(shape.batch);
    shape.batch = shape.left_batch = {};
  }
  return shape;
}

const Algorithm kDynamicGemm = {.compile = compile, .microkernels = microkernels};

}  // namespace pirogue::jit
