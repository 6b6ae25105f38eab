#include <array>
#include <cstring>
#include <limits>
#include <utility>

#include "dialects/expr/transforms/schedule.h"
#include "dialects/expr/transforms/simplify.h"
#include "dialects/tensor/ops.h"
#include "kernels/interpolation_taps.h"
#include "kernels/llvm/gemm/gemm.h"
#include "kernels/llvm/jit/kernel_builder.h"
#include "kernels/llvm/op_kernels.h"

namespace pirogue::jit {
namespace {

/// The microkernel resizes one axis: `to[i, j] = sum over k of weights[k, i] * from[indices[k, i] & mask, j]`.
struct BlendBuffers {
  const void* from;
  const int64_t* indices;
  const void* weights;
  void* to;
};

struct BlendSizes {
  int64_t rows, columns, tap_stride, mask;
};

void build_blend(KernelBuilder& b, DType from_dtype, DType to_dtype, int64_t taps) {
  Value *from = b.buffer("from", from_dtype), *indices = b.buffer("indices", DType::I64),
        *weights = b.buffer("weights", wide(to_dtype)), *to = b.buffer("to", to_dtype);
  const Scalar rows = b.size(&BlendSizes::rows), columns = b.size(&BlendSizes::columns),
               tap_stride = b.size(&BlendSizes::tap_stride), mask = b.size(&BlendSizes::mask);
  // Loads the taps of a row, and gives what computes one of its columns.
  const auto row = [&](Scalar i, Scalar width) {
    Scalars offsets, factors;
    for (int64_t k = 0; k < taps; ++k) {
      offsets.push_back((b.load(indices, tap_stride * k + i) & mask) * width);
      factors.push_back(b.load(weights, tap_stride * k + i));
    }
    return [=, &b](Scalar j) {
      Scalar sum = factors[0] * b.load(from, offsets[0] + j).widened();
      for (int64_t k = 1; k < taps; ++k) sum = fma(factors[k], b.load(from, offsets[k] + j).widened(), sum);
      b.store(to, i * width + j, sum.cast(to_dtype));
    };
  };
  const auto vector_loop = [&](Scalar count, const std::function<void(Scalar)>& body) {
    b.loop(0, count, 1, body);
    expr::vectorize(expr::loops_in(b.builder().block()).back(), b.lanes());
  };
  b.when(
      columns == 1, [&] { vector_loop(rows, [&](Scalar i) { row(i, b.index(1))(b.index(0)); }); },
      [&] { b.loop(0, rows, 1, [&](Scalar i) { vector_loop(columns, row(i, columns)); }); });
}

Microkernel blend_microkernel(DType from, DType to, int64_t taps) {
  return {.name = "blend",
          .key = fmt::format("{} {} {}", from, to, taps),
          .build = [=](KernelBuilder& b) { build_blend(b, from, to, taps); },
          .optimize = expr::simplify_loops};
}

/// An axis, from the innermost that is resized to the outermost. A *slice* is what one of its indices selects.
struct Level {
  InterpolationTaps::Axis axis;
  /// The elements of a slice of the result.
  int64_t columns;
  /// Of a slice of the operand, of one of the result, and of the ring.
  size_t from_bytes, to_bytes, ring_bytes;
  Tensor indices, weights;
  CompiledMicrokernel blend;
  /// What the taps were located for.
  std::optional<float> step = std::nullopt;
};

std::vector<Level> levels_of(const InterpolationTaps& taps, DType dtype) {
  const auto first = taps.axes.begin() + 1, last = taps.axes.end() - (taps.axes.back().scale ? 0 : 1);
  std::vector<Level> levels;
  int64_t from = taps.axes[0].from, to = from;
  for (auto axis = first; axis != last; from *= axis->from, to *= axis->to, ++axis) {
    // A half type is rounded once.
    const DType read = axis == first ? dtype : wide(dtype), written = axis + 1 == last ? dtype : wide(dtype);
    const int64_t count = axis->scale ? taps.count() : 0;
    levels.push_back({.axis = *axis,
                      .columns = to,
                      .from_bytes = from * size_of(dtype),
                      .to_bytes = to * size_of(written),
                      .ring_bytes = axis == first ? 0 : count * to * size_of(read),
                      .indices = Tensor(DType::I64, {count, axis->to}),
                      .weights = Tensor(wide(dtype), {count, axis->to}),
                      .blend = CompiledMicrokernel(blend_microkernel(read, written, taps.count()))});
  }
  return levels;
}

int64_t* indices_of(const Level& level) { return reinterpret_cast<int64_t*>(level.indices.data()); }

/// The scales may change from call to call, but seldom do.
void locate_taps(const InterpolationTaps& taps, Level& level, const Call& call) {
  const float step = taps.step_of(level.axis, call);
  if (!level.axis.scale || level.step == step) return;
  level.step.reset();
  const Tensor exact(DType::F64, level.weights.shape());
  auto* weights = reinterpret_cast<double*>(exact.data());
  taps.locate(level.axis, step, indices_of(level), weights);
  store_elements(level.weights.dtype(), weights, exact.size(), level.weights.data());
  level.step = step;
}

/// Computes `rows` of the last of `levels`. A slice of the operand is resized along the inner axes when it is first
/// needed, into a ring with a slot for each tap. So what passes between the axes stays in the cache, and slices that
/// nothing reads are skipped.
void resize(std::span<const Level> levels, const std::byte* from, std::byte* to, Range rows, std::byte* ring) {
  const Level& level = levels.back();
  const auto inner = levels.first(levels.size() - 1);
  const int64_t taps = level.indices.shape()[0], *indices = indices_of(level);
  const auto blend = [&](const std::byte* slices, int64_t row, int64_t count, int64_t mask) {
    level.blend(BlendBuffers{slices, indices + row, level.weights.data() + row * size_of(level.weights.dtype()),
                             to + row * level.to_bytes},
                BlendSizes{.rows = count, .columns = level.columns, .tap_stride = level.axis.to, .mask = mask});
  };
  if (inner.empty()) return blend(from, rows.begin, rows.size(), std::numeric_limits<int64_t>::max());
  const auto resize_slice = [&](int64_t index, std::byte* target) {
    resize(inner, from + index * level.from_bytes, target, {0, inner.back().axis.to}, ring + level.ring_bytes);
  };
  std::array<int64_t, 4> in_ring = {-1, -1, -1, -1};
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t k = 0; k < taps; ++k) {
      const int64_t index = indices[k * level.axis.to + row], slot = index & (taps - 1);
      if (std::exchange(in_ring[slot], index) != index) resize_slice(index, ring + slot * level.ring_bytes / taps);
    }
    level.axis.scale ? blend(ring, row, 1, taps - 1) : resize_slice(row, to + row * level.to_bytes);
  }
}

Launch prepare(const Operation& op, const Signature& s) {
  // Each task begins with an empty ring, so it should not be small.
  constexpr int64_t kMinRows = 64, kElementsInTask = 1 << 20;
  const InterpolationTaps taps(op, s);
  const int64_t count = element_count(s.output_shape());
  if (taps.resized_count() == 0) {
    return {[bytes = count * size_of(s.output_dtype())](const Call& call) {
      std::memcpy(call.outputs[0], call.inputs[0], bytes);
    }};
  }
  const auto levels = std::make_shared<std::vector<Level>>(levels_of(taps, s.output_dtype()));
  const Level& top = levels->back();
  size_t ring_bytes = 0, table_bytes = 0;
  for (const Level& level : *levels) {
    ring_bytes += level.ring_bytes;
    table_bytes += level.indices.byte_size() + level.weights.byte_size();
  }
  const Partition partition({.batch = count / top.columns / top.axis.to,
                             .rows = top.axis.to,
                             .max_block_rows = std::max(kMinRows, kElementsInTask / top.columns),
                             .work = 2 * taps.count() * count});
  const Launch tasks =
      launch_tasks(partition, ring_bytes, [levels, &top](const Call& call, const Partition::Task& task) {
        resize(*levels, static_cast<const std::byte*>(call.inputs[0]) + task.item * top.axis.from * top.from_bytes,
               static_cast<std::byte*>(call.outputs[0]) + task.item * top.axis.to * top.to_bytes, task.rows,
               static_cast<std::byte*>(call.scratch));
      });
  const auto run = [=](const Call& call) {
    for (Level& level : *levels) locate_taps(taps, level, call);
    tasks.run(call);
  };
  return {.run = run, .scratch_bytes = tasks.scratch_bytes, .held_bytes = table_bytes};
}

}  // namespace

Microkernels interpolate_microkernels(const Site& site) {
  const DType dtype = site.outputs[0]->dtype();
  const int64_t taps = InterpolationTaps::count_for(site.root());
  return {blend_microkernel(dtype, dtype, taps), blend_microkernel(dtype, wide(dtype), taps),
          blend_microkernel(wide(dtype), dtype, taps), blend_microkernel(wide(dtype), wide(dtype), taps)};
}

KernelDef interpolate_kernel() {
  KernelDef def = per_shape<prepare>(tensor::kInterpolateOp, {DType::F32, DType::F64, DType::F16, DType::BF16});
  def.compiles_in_parallel = true;
  return def;
}

}  // namespace pirogue::jit
