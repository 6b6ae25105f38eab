#include "dialects/tensor/transforms/cheapen_layers.h"

#include <algorithm>
#include <cmath>

#include "dialects/tensor/channels.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "dialects/tensor/window.h"
#include "pir/rewriter.h"

namespace pirogue::tensor {
namespace {

/// A half type would round each new partial result.
const Weight* wide_weights(const Operation& layer) {
  const Weight* weights = layer.has(Trait::Product) ? layer.operand(1)->constant() : nullptr;
  return weights && (weights->dtype() == DType::F32 || weights->dtype() == DType::F64) && weights->size() > 0 ? weights
                                                                                                              : nullptr;
}

bool is_pointwise(const Operation& op) {
  return op.is(kConvOp) && wide_weights(op) && op.operand(0)->type().has_rank() && keeps_pixels_apart(op);
}

int64_t channel_axis(const Operation& conv) { return conv.result()->type().axis(channels_of(conv)->axis); }

/// Only to tell which of two sizes is the larger.
int64_t typical_count(const Type& type) {
  constexpr int64_t kTypicalSize = 256;
  const Dim count = product(type.dims()).substitute([](const std::string&) { return kTypicalSize; });
  return count.is_constant() ? count.value() : 0;
}

/// The axes along which `op` picks slices of its operand, if that is all it does. Some of ONNX's resizing is a gather.
std::optional<Ints> picked_axes(const Operation& op) {
  if (op.is(kResizeOp)) return op.attr(kAxesAttr);
  const bool picks = op.is(kGatherOp) && op.operand(1)->type().has_rank() && op.operand(1)->type().rank() == 1;
  return picks ? std::optional(Ints{op.attr(kAxisAttr)}) : std::nullopt;
}

bool convolve_before_resizing(Rewriter& b, const Operation& conv) {
  const Operation* resize = conv.operand(0)->producer();
  const auto axes = resize && &resize->block() == &conv.block() ? picked_axes(*resize) : std::nullopt;
  if (!axes) return false;
  const Type& small = resize->operand(0)->type();
  if (!small.has_rank() || std::ranges::count(distinct_axes(small, *axes), channel_axis(conv)) > 0 ||
      typical_count(small) == 0 || typical_count(small) >= typical_count(resize->result()->type())) {
    return false;
  }
  Values operands = resize->operands();
  operands[0] = b(conv.name(), {operands[0], conv.operand(1)}, conv.attrs());
  return b.replace(b(resize->name(), operands, resize->attrs()));
}

/// Whether a sum of the parts cannot broadcast where joining them would have failed.
bool has_alike_parts(const Operation& concat, int64_t axis) {
  return std::ranges::all_of(concat.operands(), [&](const Value* part) {
    if (!part->type().has_rank() || !part->type().dim(axis).is_constant() || part->type().dim(axis) == 0) return false;
    Dims dims = concat.operand(0)->type().dims();
    dims[axis] = part->type().dim(axis);
    return provably_same_shape(part->type(), part->type().with_dims(dims));
  });
}

/// Whether all that read a concat can do without it, and their partial sums are smaller than it.
bool is_better_apart(const Operation& concat, int64_t axis) {
  int64_t partial_channels = 0;
  for (const Use& use : concat.result()->uses()) {
    if (!is_pointwise(*use.user) || channel_axis(*use.user) != axis) return false;
    partial_channels += channels_of(*use.user)->count * (std::ssize(concat.operands()) - 1);
  }
  return partial_channels < concat.result()->type().dim(axis).value();
}

bool convolve_parts(Rewriter& b, const Operation& conv) {
  const Operation* concat = conv.operand(0)->producer(kConcatOp);
  const int64_t axis = channel_axis(conv);
  if (!concat || concat->result()->type().axis(concat->attr(kAxisAttr)) != axis || !has_alike_parts(*concat, axis) ||
      !is_better_apart(*concat, axis)) {
    return false;
  }
  Value* sum = nullptr;
  int64_t first = 0;
  for (Value* part : concat->operands()) {
    const int64_t last = first + part->type().dim(axis).value();
    Value* own = b(kSliceOp, {conv.operand(1), sizes(b, {first}), sizes(b, {last})},
                   {{kAxesAttr, Ints{1}}, {kStepsAttr, Ints{1}}});
    Value* term = b(conv.name(), {part, own}, conv.attrs());
    sum = sum ? b(kAddOp, {sum, term}) : term;
    first = last;
  }
  return b.replace(sum);
}

bool convolve_after_averaging(Rewriter& b, const Operation& mean) {
  const Operation* conv = mean.operand(0)->producer();
  if (mean.attr(kKindAttr) != Reduction::Mean || !conv || !is_pointwise(*conv)) return false;
  const Ints axes = distinct_axes(conv->result()->type(), mean.attr(kAxesAttr));
  const Shape& filter = conv->operand(1)->constant()->shape();
  if (axes.empty() || std::ranges::count(axes, channel_axis(*conv)) > 0 || 2 * filter[1] > filter[0]) return false;
  return b.replace(
      b(conv->name(), {reduce(b, Reduction::Mean, conv->operand(0), axes), conv->operand(1)}, conv->attrs()));
}

bool is_by_plain_matrix(const Operation* op) {
  return op && op->is(kMatmulOp) && wide_weights(*op) && op->operand(1)->type().rank() == 2 &&
         !op->attr(kTransposeLeftAttr) && !op->attr(kTransposeRightAttr);
}

/// Whether the product of two such matrices can neither overflow nor underflow.
bool is_moderate(const Value* constant) {
  double most = 0;
  for (const double x : constant->constant()->floats()) most = std::isnan(x) ? INFINITY : std::max(most, std::abs(x));
  return most > 0x1p-40 && most < 0x1p40;
}

bool join_matmuls(Rewriter& b, const Operation& second) {
  const Operation* add = second.operand(0)->producer(kAddOp);
  const Operation* first = (add ? add->operand(0) : second.operand(0))->producer();
  if (!is_by_plain_matrix(first) || !first->result()->sole_user() || !second.operand(0)->sole_user()) return false;
  Value *early = first->operand(1), *late = second.operand(1), *bias = add ? add->operand(1) : nullptr;
  const int64_t joined = early->constant()->shape()[0] * late->constant()->shape()[1];
  if (joined >= early->constant()->size() + late->constant()->size() || &first->block() != &second.block()) {
    return false;
  }
  if (bias && (!bias->constant() || bias->constant()->shape() != Shape{late->constant()->shape()[0]})) return false;
  if (!is_moderate(early) || !is_moderate(late)) return false;
  Value* product = b(kMatmulOp, {first->operand(0), b(kMatmulOp, {early, late})});
  return b.replace(bias ? b(kAddOp, {product, b(kMatmulOp, {bias, late})}) : product);
}

bool sum_by_one_column(Rewriter& b, const Operation& matmul) {
  Value* x = matmul.operand(0);
  const Shape& shape = matmul.operand(1)->constant()->shape();
  if (shape[1] != 1 || !x->sole_user() || !x->producer() || !x->producer()->def().formula || !x->type().has_rank() ||
      x->type().dim(-1) != shape[0]) {
    return false;
  }
  return b.replace(reduce(b, Reduction::Sum, b(kMulOp, {x, b(kFlattenOp, {matmul.operand(1)})}), {-1}));
}

bool sum_for_one_row(Rewriter& b, const Operation& matmul) {
  Value *row = matmul.operand(0), *right = matmul.operand(1);
  const auto is_matrix = [](const Value* x) { return x->type().has_rank() && x->type().rank() >= 2; };
  if (!matmul.attr(kTransposeRightAttr) || right->constant() || right->dtype() != DType::F32 || !is_matrix(row) ||
      !is_matrix(right)) {
    return false;
  }
  const bool is_upright = matmul.attr(kTransposeLeftAttr);
  if (row->type().dim(is_upright ? -1 : -2) != 1 ||
      !provably_equal(row->type().dim(is_upright ? -2 : -1), right->type().dim(-1))) {
    return false;
  }
  const auto laid_down = [&](Value* column) { return unsqueeze(b, squeeze(b, column, {-1}), {-2}); };
  return b.replace(laid_down(reduce(b, Reduction::Sum, b(kMulOp, {is_upright ? laid_down(row) : row, right}), {-1})));
}

}  // namespace

void cheapen_layers(Program& program) {
  rewrite(program.body(), [](Rewriter& b, const Operation& op) {
    if (is_pointwise(op)) return convolve_before_resizing(b, op) || convolve_parts(b, op);
    if (is_by_plain_matrix(&op)) return join_matmuls(b, op) || sum_by_one_column(b, op);
    if (op.is(kMatmulOp)) return sum_for_one_row(b, op);
    return op.is(kReduceOp) && convolve_after_averaging(b, op);
  });
}

}  // namespace pirogue::tensor
