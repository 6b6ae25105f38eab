#include <algorithm>
#include <array>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "kernels/combiner.h"
#include "kernels/llvm/native/column_tiles.h"
#include "kernels/llvm/op_kernels.h"
#include "kernels/loop_nest.h"

namespace pirogue::jit {
namespace {

/// The pooling of one axis.
struct Pass {
  AroundAxis x;
  int64_t bins;
};

template <class Combine>
void pool(const Pass& pass, const float* from, float* to, bool is_mean, double identity, Combine combine) {
  const AroundAxis x = pass.x;
  for_each_column_tile(x.outer * pass.bins, x.inner, 2 * divide_up(x.size, pass.bins),
                       [&](int64_t row, int64_t column, auto width) {
                         constexpr int64_t kWidth = decltype(width)::value;
                         const int64_t bin = row % pass.bins, begin = bin * x.size / pass.bins,
                                       end = divide_up((bin + 1) * x.size, pass.bins);
                         const float* line = from + row / pass.bins * x.size * x.inner + column;
                         std::array<double, kWidth> totals;
                         totals.fill(identity);
                         for (int64_t i = begin; i < end; ++i) {
#pragma omp simd
                           for (int64_t j = 0; j < kWidth; ++j) totals[j] = combine(totals[j], line[i * x.inner + j]);
                         }
                         const double scale = is_mean ? 1 / static_cast<double>(end - begin) : 1;
                         for (int64_t j = 0; j < kWidth; ++j) {
                           to[row * x.inner + column + j] = static_cast<float>(totals[j] * scale);
                         }
                       });
}

/// The outermost axis goes first. It has the longest vectors in either layout, and leaves little for the others.
Launch prepare(const Operation& op, const Signature& s) {
  Ints axes = tensor::distinct_axes(s.inputs[0].type, op.attr(kAxesAttr));
  std::ranges::sort(axes);
  if (axes.empty()) return {};
  std::vector<Pass> passes;
  Shape shape = s.input_shape(0);
  // Passes write to the two halves of the scratch memory in turn.
  int64_t half = 0;
  for (const int64_t axis : axes) {
    if (!passes.empty()) half = std::max<int64_t>(half, checked_byte_size(DType::F32, shape) / sizeof(float));
    passes.push_back({around_axis(shape, axis), s.output_shape()[axis]});
    shape[axis] = passes.back().bins;
  }
  const auto run = [passes, half, kind = op.attr(kKindAttr)](const Call& call) {
    const auto* from = static_cast<const float*>(call.inputs[0]);
    for (size_t i = 0; i < passes.size(); ++i) {
      float* to = i + 1 == passes.size() ? static_cast<float*>(call.outputs[0])
                                         : static_cast<float*>(call.scratch) + i % 2 * half;
      with_combiner<double>(kind, [&](double identity, auto combine) {
        pool(passes[i], from, to, kind == Reduction::Mean, identity, combine);
      });
      from = to;
    }
  };
  return {run, 2 * half * sizeof(float)};
}

}  // namespace

KernelDef adaptive_pool_kernel() { return per_shape<prepare>(tensor::kAdaptivePoolOp, {DType::F32}); }

}  // namespace pirogue::jit
