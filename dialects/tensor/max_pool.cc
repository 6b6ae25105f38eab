// Max pooling as PyTorch has it: with dilations, and with the indices of the maxima.

#include <cmath>

#include "dialects/tensor/definitions.h"
#include "dialects/tensor/patches.h"
#include "dialects/tensor/window.h"
#include "pir/guards.h"

namespace pirogue::tensor {
namespace {

struct Axis {
  Sliding sliding;
  int64_t kernel, pad_before, pad_after;
};

std::vector<Axis> spatial_axes(const Operation& op, const Type& x) {
  if (x.rank() < 3 || x.rank() > 5) fail("takes 1 to 3 spatial axes, found {}", x);
  const size_t count = x.rank() - 2;
  const Ints kernel = per_axis(op, kKernelAttr, count, 1), strides = per_axis(op, kStridesAttr, count, 1),
             dilations = per_axis(op, kDilationsAttr, count, 1), pads = per_axis(op, kPadsAttr, 2 * count, 0);
  std::vector<Axis> axes;
  for (size_t i = 0; i < count; ++i) {
    axes.push_back({{strides[i], dilations[i], op.attr(kRoundUpAttr)}, kernel[i], pads[2 * i], pads[2 * i + 1]});
  }
  return axes;
}

void infer_max_pool(Inference& c) {
  const Type& x = float_tensor(c, 0);
  Dims dims = {x.dim(0), x.dim(1)};
  for (const auto& [sliding, kernel, before, after] : spatial_axes(c.op(), x)) {
    const Dim size = x.dim(std::ssize(dims)), slack = size + (before + after - (kernel - 1) * sliding.dilation - 1);
    const Dim last =
        (sliding.rounds_up ? min(slack + (sliding.stride - 1), size + before - 1) : slack) / sliding.stride;
    if (size == 0 || provably_exceeds(0, last)) fail("a window of {} does not fit a size of {}", kernel, size);
    dims.push_back(last + 1);
  }
  c.add_result(x.with_dims(dims));
  c.add_result(Type::tensor(DType::I64, dims));
}

Values expand_max_pool(Builder& b, const Operation& op) {
  const Term x(b, op.operand(0));
  Terms indices;
  Ints strides;
  // In f64 only the reference has a kernel, and a gather is generated.
  bool is_pool = x.dtype() != DType::F64;
  for (const auto& [sliding, kernel, before, after] : spatial_axes(op, x.type())) {
    indices.push_back(sliding.indices(x.size(2 + std::ssize(indices)), x.integer(kernel), before, after));
    strides.push_back(sliding.stride);
    is_pool = is_pool && sliding.is_as_pool(kernel, before, after);
  }
  const Term table = pixel_table(x.sizes(2), indices);
  const Term maxima = is_pool ? x.apply(kPoolOp, {},
                                        {{kKindAttr, Reduction::Max},
                                         {kKernelAttr, op.attr(kKernelAttr)},
                                         {kStridesAttr, strides},
                                         {kPadsAttr, op.attr(kPadsAttr)},
                                         {kRoundUpAttr, op.attr(kRoundUpAttr)}})
                              : patches(x, table, -INFINITY).reduce(Reduction::Max, {2}).squeeze({2});
  return {maxima, argmax_pixels(x, table, maxima, NanPixel::Last)};
}

}  // namespace

void add_max_pool_op(Dialect& dialect) {
  dialect.ops.push_back(
      {.name = kMaxPoolWithIndicesOp,
       .operands = 1,
       .attrs = {kKernelAttr, kStridesAttr, {kPadsAttr, Ints{}}, {kDilationsAttr, Ints{}}, {kRoundUpAttr, false}},
       .infer = infer_max_pool,
       .simplify = replace_by_expansion,
       .expand = expand_max_pool,
       .operand_names = {"x"},
       .summary = "Max pooling with channels first, and the index of each maximum among its image's pixels: the first "
                  "of equals, or the last NaN. With `round_up`, no window starts in the padding after the image."});
}

}  // namespace pirogue::tensor
