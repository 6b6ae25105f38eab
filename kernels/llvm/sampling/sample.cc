#include <algorithm>
#include <iterator>
#include <optional>

#include "dialects/expr/transforms/schedule.h"
#include "dialects/expr/transforms/simplify.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "kernels/llvm/jit/kernel_builder.h"
#include "kernels/llvm/jit/microkernel.h"
#include "kernels/llvm/op_kernels.h"
#include "kernels/loop_nest.h"
#include "kernels/partition.h"

namespace pirogue::jit {
namespace {

/// So few channels would leave most of a vector empty.
constexpr int64_t kMaxPlanes = 4;

struct SampleBuffers {
  const void* x;
  /// Of each axis of `x`, in the order of the points' coordinates, and then of its channels.
  const int64_t *shape, *strides;
  const void* points;
  void* result;
};

struct SampleSizes {
  int64_t points, channels, plane_size;
};

struct SampleConfig {
  DType dtype;
  int64_t axes;
  /// For a channels-first result, how many planes are sampled together, in scalar code, which is faster than gathers.
  /// Zero for channels-last, where a vector holds the channels of a point.
  int64_t planes;
};

/// One of the two elements between which a point lies on an axis.
struct Neighbour {
  Scalar offset, weight;
  /// No value stands for always.
  std::optional<Scalar> is_read = std::nullopt;
};
using Neighbours = std::vector<Neighbour>;

struct Axis {
  Scalar size, real_size, stride;
  /// It probably numbers the images, so a point is usually on an element.
  bool is_batch;
};

Scalar floor(Scalar x) { return Scalar::apply(expr::kFloorOp, {x}); }

Scalar is_inside(const Axis& axis, Scalar point) { return (point > -1) & (point < axis.real_size); }

Neighbours no_neighbours(const Axis& /*axis*/, Scalar /*point*/) { return {}; }

/// Those that are outside or have no weight are not read, since 0 * infinity is NaN.
Neighbours checked_neighbours(const Axis& axis, Scalar point) {
  const Scalar below = floor(point), rest = point - below, index = below.cast(DType::I64);
  return {{index * axis.stride, 1 - rest, index >= 0},
          {(index + 1) * axis.stride, rest, (rest > 0) & (index + 1 < axis.size)}};
}

/// Most points are between two elements, or on one of the batch. They need no further tests.
Scalar is_usual(const Axis& axis, Scalar point) {
  if (axis.is_batch) return (point >= 0) & (point < axis.real_size) & (floor(point) == point);
  return (point > 0) & (point < axis.real_size - 1) & (floor(point) < point);
}

Neighbours usual_neighbours(const Axis& axis, Scalar point) {
  const Scalar offset = point.cast(DType::I64) * axis.stride;
  if (axis.is_batch) return {{offset, point.constant(1)}};
  const Scalar rest = point - floor(point);
  return {{offset, 1 - rest}, {offset + axis.stride, rest}};
}

/// Adds the corners to `sums`, which has one for each of the channels at `offsets`.
Scalars add_corners(KernelBuilder& b, Value* x, std::span<const Neighbours> axes, const Scalars& offsets, Scalar corner,
                    Scalar weight, Scalars sums) {
  if (axes.empty()) {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] = fma(weight, b.load(x, corner + offsets[i]).widened(), sums[i]);
    return sums;
  }
  for (const Neighbour& each : axes[0]) {
    const auto added = [&] {
      return add_corners(b, x, axes.subspan(1), offsets, corner + each.offset, weight * each.weight, sums);
    };
    sums = each.is_read ? b.branch(*each.is_read, added, [&] { return sums; }) : added();
  }
  return sums;
}

void build_sample(KernelBuilder& b, const SampleConfig& config) {
  Value *x = b.buffer("x", config.dtype), *shape = b.buffer("shape", DType::I64),
        *strides = b.buffer("strides", DType::I64), *points = b.buffer("points", config.dtype),
        *result = b.buffer("result", config.dtype);
  const bool is_planar = config.planes > 0;
  const int64_t step = is_planar ? config.planes : 1;
  const Scalar channels = b.size(&SampleSizes::channels), plane_size = b.size(&SampleSizes::plane_size);
  const Scalar channel_stride = is_planar ? b.load(strides, config.axes) : b.index(1);
  std::vector<Axis> axes;
  for (int64_t k = 0; k < config.axes; ++k) {
    const Scalar size = b.load(shape, k);
    axes.push_back({size, size.cast(wide(config.dtype)), b.load(strides, k), k == 0 && config.axes > 2});
  }
  b.loop(0, b.size(&SampleSizes::points), 1, [&](Scalar i) {
    Scalars point;
    for (int64_t k = 0; k < config.axes; ++k) point.push_back(b.load(points, i * config.axes + k).widened());
    const auto sample = [&](Neighbours (*neighbours_of)(const Axis&, Scalar)) {
      std::vector<Neighbours> neighbours;
      std::ranges::transform(axes, point, std::back_inserter(neighbours), neighbours_of);
      b.loop(0, channels, step, [&](Scalar first) {
        Scalars offsets;
        for (int64_t k = 0; k < step; ++k) offsets.push_back((first + k) * channel_stride);
        const Scalars sums = add_corners(b, x, neighbours, offsets, b.index(0), point[0].constant(1),
                                         Scalars(step, point[0].constant(0)));
        for (int64_t k = 0; k < step; ++k) {
          b.store(result, is_planar ? (first + k) * plane_size + i : i * channels + first, sums[k].cast(config.dtype));
        }
      });
      if (!is_planar) expr::vectorize(expr::loops_in(b.builder().block()).back(), b.lanes());
    };
    const auto on_all_axes = [&](Scalar (*holds)(const Axis&, Scalar)) {
      Scalar all = holds(axes[0], point[0]);
      for (int64_t k = 1; k < config.axes; ++k) all = all & holds(axes[k], point[k]);
      return all;
    };
    const auto unusual = [&] {
      b.when(on_all_axes(is_inside), [&] { sample(checked_neighbours); }, [&] { sample(no_neighbours); });
    };
    b.when(on_all_axes(is_usual), [&] { sample(usual_neighbours); }, unusual);
  });
}

Microkernel sample_microkernel(const SampleConfig& config) {
  return {.name = "sample",
          .key = fmt::format("{} {} {}", config.dtype, config.axes, config.planes),
          .build = [=](KernelBuilder& b) { build_sample(b, config); },
          // The loop over planes mostly has one trip, so what is hoisted out of it is only spilt.
          .optimize = config.planes > 0 ? nullptr : expr::simplify_loops};
}

/// An image of few channels is sampled as planes, with the transposes on either side. So is one with an open number,
/// which comes from no layer, and so is most likely an input's.
std::vector<Operation*> claim(Operation& sample) {
  const auto is_transpose = [&](const Operation* op) {
    return op && op->is(tensor::kTransposeOp) && &op->block() == &sample.block();
  };
  Operation *before = sample.operand(0)->producer(), *after = sample.result()->sole_user();
  const Type& type = sample.result()->type();
  if (!is_transpose(after) || !type.has_rank() || type.rank() < 2 || provably_less(kMaxPlanes, type.dim(-1))) {
    return {&sample};
  }
  Ints to_planes = tensor::iota(0, type.rank());
  std::rotate(to_planes.begin() + 1, to_planes.end() - 1, to_planes.end());
  if (after->attr(kPermAttr) != to_planes) return {&sample};
  return is_transpose(before) && before->result()->sole_user() ? std::vector{before, &sample, after}
                                                               : std::vector{&sample, after};
}

Launch prepare(const Site& site, const Signature& s) {
  const Shape stored = s.input_shape(0);
  const Ints perm =
      site.root().is(tensor::kTransposeOp) ? site.root().attr(kPermAttr) : tensor::iota(0, std::ssize(stored));
  Shape shape;
  for (const int64_t axis : perm) shape.push_back(stored[axis]);
  const int64_t channels = shape.back(), count = element_count(s.output_shape()) / channels;
  int64_t planes = site.ops.size() > 1 ? kMaxPlanes : 0;
  while (planes > 0 && channels % planes != 0) --planes;
  const SampleConfig config = {s.output_dtype(), std::ssize(shape) - 1, planes};
  const int64_t plane_size = planes > 0 ? count / s.output_shape()[0] : count;
  return {[=, strides = permuted_strides(stored, perm), element_bytes = size_of(config.dtype),
           microkernel = CompiledMicrokernel(sample_microkernel(config))](const Call& call) {
    parallel_for(count, grain_for((channels + kMaxPlanes) << config.axes), [&](int64_t begin, int64_t end) {
      for_each_piece({begin, end}, plane_size, [&](int64_t image, Range piece) {
        const int64_t first =
            planes > 0 ? image * channels * plane_size + piece.begin % plane_size : piece.begin * channels;
        microkernel(SampleBuffers{.x = call.inputs[0],
                                  .shape = shape.data(),
                                  .strides = strides.data(),
                                  .points = static_cast<const std::byte*>(call.inputs[1]) +
                                            piece.begin * config.axes * element_bytes,
                                  .result = static_cast<std::byte*>(call.outputs[0]) + first * element_bytes},
                    SampleSizes{.points = piece.size(), .channels = channels, .plane_size = plane_size});
      });
    });
  }};
}

}  // namespace

Microkernels sample_microkernels(const Site& site) {
  const Type& image = site.inputs[0]->type();
  const bool is_planar = site.ops.size() > 1;
  Microkernels all;
  for (int64_t planes = is_planar; image.has_rank() && planes <= (is_planar ? kMaxPlanes : 0); ++planes) {
    all.push_back(sample_microkernel({image.dtype(), image.rank() - 1, planes}));
  }
  return all;
}

KernelDef sample_kernel() {
  return {.op = tensor::kSampleOp,
          .dtypes = {DType::F32, DType::F64, DType::F16, DType::BF16},
          .compile = [](const Site& site) -> Kernel { return std::bind_front(prepare, site); },
          .claim = claim,
          .compiles_in_parallel = true};
}

}  // namespace pirogue::jit
