#include <algorithm>

#include "dialects/tensor/attention.h"
#include "dialects/tensor/op_views.h"
#include "dialects/tensor/transforms/raise_transformers.h"
#include "dialects/tensor/transforms/scaled_product.h"
#include "pir/match.h"
#include "pir/rewriter.h"
#include "pir/walk.h"

namespace pirogue::tensor {
namespace {

using namespace match;

bool is_zero(const Value* value) { return constant_number(value) == 0; }

/// Neither operand is a vector, and the left one is not transposed.
bool is_plain(MatmulOp matmul) {
  return matmul && is_matrices(matmul.left()) && is_matrices(matmul.right()) && !matmul.transpose_left();
}

/// `x`, if `value` is `select(x != x, 0, x)` and nothing else uses `x`.
Value* match_nan_to_zero(Value* value) {
  Value* x = nullptr;
  return one_use(op(kSelectOp, one_use(op(kNotEqualOp, capture(x), same(x))), is_zero, same(x)))(value) &&
                 x->uses().size() == 3 && is_matrices(x) && value->type().rank() == x->type().rank()
             ? x
             : nullptr;
}

/// The operand of `value`, if that is a cast between f32 and a half type with no other use.
Value* strip_cast(Value* value) {
  Value* x = nullptr;
  return one_use(op(kCastOp, capture(x)))(value) && wide(x->dtype()) == DType::F32 ? x : value;
}

bool is_from_cache(const Value* values) {
  const Operation* op = values->producer();
  while (op && (op->has(Trait::View) || op->is(kBroadcastOp) || op->is(kTransposeOp))) op = op->operand(0)->producer();
  return op && op->is(kConcatOp);
}

bool raise_matmul(Rewriter& b, MatmulOp root) {
  const DType dtype = root.result()->dtype();
  if (!is_plain(root) || root.transpose_right()) return false;
  if (dtype != DType::F32 && (!is_half(dtype) || !is_from_cache(root.right()))) return false;
  // A half type's softmax is often taken in f32.
  const auto strip_widening = [&](Value* value) { return is_half(dtype) ? strip_cast(value) : value; };
  Value *weights = strip_widening(root.left()), *with_nan = match_nan_to_zero(weights);
  const auto softmax = SoftmaxOp::producer_of(with_nan ? with_nan : weights);
  if (!softmax || !weights->sole_user() || &softmax->block() != &root->block()) return false;
  if (const Type& type = softmax.result()->type(); type.axis(softmax.axis()) != type.rank() - 1) return false;

  MatmulOp qk;
  double scale = 1;
  const auto scores = [&](Value* value) {
    scale = 1;
    qk = MatmulOp::producer_of(strip_scale(value, scale));
    return is_plain(qk) && qk.result()->dtype() == dtype && qk.result()->sole_user() && &qk->block() == &root->block();
  };
  Value *bias = nullptr, *mask = nullptr, *fill = nullptr, *masked = strip_widening(softmax.input());
  const auto filler = capture(fill, [](const Value* value) { return constant_number(value).value_or(0) < 0; });
  if (one_use(either(op(kSelectOp, capture(mask), filler, scores), op(kSelectOp, capture(mask), scores, filler)))(
          masked)) {
    const Term condition(b, mask), number(b, fill);
    bias = masked->producer()->operand(1) == fill ? select(condition, number, 0) : select(condition, 0, number);
  } else if (scores(masked) || one_use(commutative(kAddOp, scores, capture(bias)))(masked)) {
    fill = nullptr;
  } else {
    return false;
  }

  const Term queries(b, strip_scale(qk.left(), scale)), keys(b, strip_scale(qk.right(), scale));
  const Attention attention = {.queries = queries,
                               .keys = qk.transpose_right() ? keys : keys.move_axis(-1, -2),
                               .values = keys.with(root.right()),
                               .bias = bias ? std::optional(keys.with(bias)) : std::nullopt,
                               .scale = scale,
                               .drops_nan = with_nan != nullptr,
                               .bias_fills = fill != nullptr};
  return b.replace(attention.build());
}

/// Whether `value` is `x[..., first::step]` with so many columns, by a slice or a split.
bool is_columns(const Value* value, const Value* x, int64_t first, int64_t step, int64_t count) {
  const Operation* op = value->producer();
  if (!op || op->operands().empty() || op->operand(0) != x || !value->type().has_rank() ||
      value->type().dim(-1) != count) {
    return false;
  }
  const int64_t last = x->type().rank() - 1;
  if (op->is(kSplitOp)) {
    return step == 1 && op->results().size() == 2 && x->type().axis(op->attr(kAxisAttr)) == last &&
           static_cast<int64_t>(value->index()) * count == first;
  }
  return op->is(kSliceOp) && distinct_axes(x->type(), op->attr(kAxesAttr)) == Ints{last} &&
         op->attr(kStepsAttr) == Ints{step} && known_elements(op->operand(1)) == Ints{first};
}

/// Whether `value` has (-b, a) for each pair (a, b) in the rows of `x`.
bool is_rotation(Value* value, const Value* x, bool is_interleaved) {
  const int64_t half = x->type().dim(-1).value() / 2;
  const auto part = [&](int64_t i) {
    return [=](const Value* each) {
      return is_columns(each, x, is_interleaved ? i : i * half, is_interleaved ? 2 : 1, half);
    };
  };
  const auto is_minus_one = [](const Value* each) { return constant_number(each) == -1; };
  const auto negated = either(op(kNegOp, part(1)), commutative(kMulOp, part(1), is_minus_one));
  const auto on_last_axis = [](const Value* each) {
    const Operation& op = *each->producer();
    const Ints axes = op.is(kConcatOp) ? Ints{op.attr(kAxisAttr)} : op.attr(kAxesAttr);
    return distinct_axes(each->type(), axes) == Ints{each->type().rank() - 1};
  };
  if (!is_interleaved) return op(kConcatOp, negated, part(0))(value) && on_last_axis(value);
  const Operation* merge = value->producer();
  if (!merge || !merge->has(Trait::View) || !provably_same_shape(value->type(), x->type())) return false;
  const Value* pairs = merge->operand(0);
  return op(kConcatOp, op(kUnsqueezeOp, negated), op(kUnsqueezeOp, part(0)))(pairs) && on_last_axis(pairs) &&
         std::ranges::all_of(pairs->producer()->operands(), on_last_axis);
}

bool raise_rope(Rewriter& b, const Operation& add) {
  Value *x = nullptr, *cos = nullptr, *sin = nullptr;
  const Type& type = add.result()->type();
  if (wide(type.dtype()) != DType::F32 || !type.has_rank() || type.rank() < 2) return false;
  const Dim& width = type.dim(-1);
  if (!width.is_constant() || width.value() % 2 != 0) return false;
  const auto is_as_wide = [&](const Value* each) { return each->type().rank() > 0 && each->type().dim(-1) == width; };
  for (const bool is_interleaved : {false, true}) {
    const auto rotated = [&](Value* value) { return is_rotation(value, x, is_interleaved); };
    // Matchers do not backtrack, so each order of the first product is tried by itself.
    const auto is_rope = [&](const auto& first) {
      return commutative(kAddOp, one_use(first),
                         one_use(commutative(kMulOp, rotated, capture(sin, is_as_wide))))(add.result());
    };
    if (is_rope(op(kMulOp, capture(x, is_as_wide), capture(cos, is_as_wide))) ||
        is_rope(op(kMulOp, capture(cos, is_as_wide), capture(x, is_as_wide)))) {
      return b.replace(b(kRopeOp, {x, cos, sin}, {{kInterleavedAttr, is_interleaved}}));
    }
  }
  return false;
}

}  // namespace

void raise_attention(Program& program) {
  apply_patterns(program.body(), {raise_matmul, {kAddOp, raise_rope}});
  const std::vector<Operation*> ops = all_ops(program.body());
  if (std::ranges::count(ops, kAttentionOp, &Operation::name) == 0) return;
  absorb_attention_operands(program);
  fuse_projections(program);
}

}  // namespace pirogue::tensor
