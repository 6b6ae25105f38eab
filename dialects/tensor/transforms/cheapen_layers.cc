#include "dialects/tensor/transforms/cheapen_layers.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "dialects/tensor/channels.h"
#include "dialects/tensor/op_views.h"
#include "dialects/tensor/tensor.h"
#include "dialects/tensor/window.h"
#include "pir/match.h"
#include "pir/rewriter.h"
#include "support/magnitude.h"

namespace pirogue::tensor {
namespace {

using namespace match;

/// A constant in f32 or f64. A half type would round each new partial result.
bool is_wide_weight(const Value* value) {
  const Weight* weight = value->constant();
  return weight && (weight->dtype() == DType::F32 || weight->dtype() == DType::F64) && weight->size() > 0;
}

bool is_pointwise(ConvOp conv) {
  return conv && is_wide_weight(conv.filter()) && conv.input()->type().has_rank() && keeps_pixels_apart(*conv);
}

int64_t channel_axis(ConvOp conv) { return conv.result()->type().axis(channels_of(*conv)->axis); }

/// `conv`, with other operands.
Value* convolve(Builder& b, ConvOp conv, Value* input, Value* filter) {
  return b(kConvOp, {input, filter}, conv->attrs());
}

/// An estimate of the number of elements, only to tell which of two tensors is the larger.
int64_t typical_count(const Type& type) {
  constexpr int64_t kTypicalSize = 256;
  const Dim count = product(type.dims()).substitute([](const std::string&) { return kTypicalSize; });
  return count.is_constant() ? count.value() : 0;
}

/// The axes along which `resize` selects slices, if that is all it does. ONNX's resize sometimes lowers to a gather.
std::optional<Ints> resized_axes(const Operation& resize) {
  if (resize.is(kResizeOp)) return resize.attr(kAxesAttr);
  if (!resize.is(kGatherOp)) return std::nullopt;
  const Type& indices = resize.operand(1)->type();
  return indices.has_rank() && indices.rank() == 1 ? std::optional(Ints{resize.attr(kAxisAttr)}) : std::nullopt;
}

bool convolve_before_resize(Rewriter& b, ConvOp conv) {
  const Operation* resize = conv.input()->producer();
  const auto axes = resize && &resize->block() == &conv->block() ? resized_axes(*resize) : std::nullopt;
  if (!axes || !is_pointwise(conv)) return false;
  const Type& small = resize->operand(0)->type();
  if (!small.has_rank() || std::ranges::count(distinct_axes(small, *axes), channel_axis(conv)) > 0 ||
      typical_count(small) == 0 || typical_count(small) >= typical_count(resize->result()->type())) {
    return false;
  }
  Values operands = resize->operands();
  operands[0] = convolve(b, conv, operands[0], conv.filter());
  return b.replace(b(resize->name(), operands, resize->attrs()));
}

/// Whether the parts differ only on `axis`. Otherwise their sum might broadcast where the concat would have failed.
bool has_alike_parts(ConcatOp concat, int64_t axis) {
  return std::ranges::all_of(concat.parts(), [&](const Value* part) {
    if (!part->type().has_rank() || !part->type().dim(axis).is_constant() || part->type().dim(axis) == 0) return false;
    Dims dims = concat.parts()[0]->type().dims();
    dims[axis] = part->type().dim(axis);
    return provably_same_shape(part->type(), part->type().with_dims(dims));
  });
}

/// Whether all users of the concat can be split, and their partial sums are smaller than it.
bool is_worth_splitting(ConcatOp concat, int64_t axis) {
  int64_t partial_channels = 0;
  for (const Use& use : concat.result()->uses()) {
    const auto user = ConvOp::dyn_cast(use.user);
    if (!is_pointwise(user) || channel_axis(user) != axis) return false;
    partial_channels += channels_of(*user)->count * (std::ssize(concat.parts()) - 1);
  }
  return partial_channels < concat.result()->type().dim(axis).value();
}

bool convolve_before_concat(Rewriter& b, ConvOp conv) {
  const auto concat = ConcatOp::producer_of(conv.input());
  if (!concat || !is_pointwise(conv)) return false;
  const int64_t axis = channel_axis(conv);
  if (concat.result()->type().axis(concat.axis()) != axis || !has_alike_parts(concat, axis) ||
      !is_worth_splitting(concat, axis)) {
    return false;
  }
  Value* sum = nullptr;
  int64_t begin = 0;
  for (Value* part : concat.parts()) {
    const int64_t end = begin + part->type().dim(axis).value();
    Value* filter =
        b(kSliceOp, {conv.filter(), sizes(b, {begin}), sizes(b, {end})}, {{kAxesAttr, Ints{1}}, {kStepsAttr, Ints{1}}});
    Value* partial = convolve(b, conv, part, filter);
    sum = sum ? b(kAddOp, {sum, partial}) : partial;
    begin = end;
  }
  return b.replace(sum);
}

bool convolve_after_mean(Rewriter& b, ReduceOp mean) {
  const auto conv = ConvOp::producer_of(mean.input());
  if (mean.kind() != Reduction::Mean || !is_pointwise(conv)) return false;
  const Ints axes = distinct_axes(conv.result()->type(), mean.axes());
  const Shape& filter = conv.filter()->constant()->shape();
  if (axes.empty() || std::ranges::count(axes, channel_axis(conv)) > 0 || 2 * filter[1] > filter[0]) return false;
  return b.replace(convolve(b, conv, reduce(b, Reduction::Mean, conv.input(), axes), conv.filter()));
}

/// `x @ w`, for a constant matrix `w`.
bool is_linear(MatmulOp matmul) {
  return matmul && is_wide_weight(matmul.right()) && matmul.right()->type().rank() == 2 && !matmul.transpose_left() &&
         !matmul.transpose_right();
}

/// Whether the product of two such matrices can neither overflow nor underflow. A NaN is not moderate.
bool is_moderate(const Weight& weight) {
  const Tensor tensor = weight.load();
  double largest = 0;
  if (tensor.dtype() == DType::F32) {
    largest = largest_magnitude(reinterpret_cast<const float*>(tensor.data()), tensor.size());
  } else {
    for (const double x : std::span(reinterpret_cast<const double*>(tensor.data()), tensor.size())) {
      largest = std::isnan(x) ? INFINITY : std::max(largest, std::abs(x));
    }
  }
  return largest > 0x1p-40 && largest < 0x1p40;
}

bool merge_matmuls(Rewriter& b, MatmulOp second) {
  Value *hidden = nullptr, *bias = nullptr;
  const auto product = capture(hidden, one_use(op(kMatmulOp, any, any)));
  if (!is_linear(second) || !one_use(either(product, op(kAddOp, product, capture(bias))))(second.left())) return false;
  const auto first = MatmulOp::producer_of(hidden);
  if (!is_linear(first) || &first->block() != &second->block()) return false;
  const Weight &w1 = *first.right()->constant(), &w2 = *second.right()->constant();
  if (w1.shape()[0] * w2.shape()[1] >= w1.size() + w2.size()) return false;
  // The weights are multiplied by `reference` as the model loads, and more than this would take seconds.
  constexpr int64_t kMaxMultiplications = int64_t{1} << 30;
  if (w1.size() > kMaxMultiplications / w2.shape()[1]) return false;
  if (bias && (!bias->constant() || bias->constant()->shape() != Shape{w2.shape()[0]})) return false;
  if (!is_moderate(w1) || !is_moderate(w2)) return false;
  Value* merged = b(kMatmulOp, {first.left(), b(kMatmulOp, {first.right(), second.right()})});
  return b.replace(bias ? b(kAddOp, {merged, b(kMatmulOp, {bias, second.right()})}) : merged);
}

bool one_column_to_sum(Rewriter& b, MatmulOp matmul) {
  if (!is_linear(matmul)) return false;
  Value* x = matmul.left();
  const Shape& shape = matmul.right()->constant()->shape();
  if (shape[1] != 1 || !x->sole_user() || !x->producer() || !x->producer()->def().formula || !x->type().has_rank() ||
      x->type().dim(-1) != shape[0]) {
    return false;
  }
  return b.replace(reduce(b, Reduction::Sum, b(kMulOp, {x, b(kFlattenOp, {matmul.right()})}), {-1}));
}

/// Whether a softmax follows, after a scale and a mask. Attention has a kernel of its own for one query.
bool gives_attention_scores(const Operation& matmul) {
  const Operation* user = matmul.result()->sole_user();
  while (user && user->def().formula) user = user->result()->sole_user();
  return user && user->is(kSoftmaxOp);
}

bool is_weight(const Value* value) {
  const Operation* op = value->producer();
  return value->constant() || (op && (op->is(kDequantizeOp) || op->has(Trait::View)) && op->operand(0)->constant());
}

bool one_row_to_sum(Rewriter& b, MatmulOp matmul) {
  Value *row = matmul.left(), *right = matmul.right();
  if (!matmul.transpose_right() || is_weight(right) || right->dtype() != DType::F32 || !is_matrices(row) ||
      !is_matrices(right) || (!matmul.transpose_left() && gives_attention_scores(*matmul))) {
    return false;
  }
  const bool is_column = matmul.transpose_left();
  if (row->type().dim(is_column ? -1 : -2) != 1 ||
      !provably_equal(row->type().dim(is_column ? -2 : -1), right->type().dim(-1))) {
    return false;
  }
  const auto as_row = [&](Value* column) { return unsqueeze(b, squeeze(b, column, {-1}), {-2}); };
  return b.replace(as_row(reduce(b, Reduction::Sum, b(kMulOp, {is_column ? as_row(row) : row, right}), {-1})));
}

}  // namespace

void cheapen_layers(Program& program) {
  apply_patterns(program.body(), {convolve_before_resize, convolve_before_concat, convolve_after_mean, merge_matmuls,
                                  one_column_to_sum, one_row_to_sum});
}

}  // namespace pirogue::tensor
