#include <cmath>
#include <numbers>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "dialects/tensor/transforms/raise_transformers.h"
#include "dialects/tensor/transforms/scaled_product.h"
#include "pir/rewriter.h"

namespace pirogue::tensor {
namespace {

/// Whether `value` is the op `name` of two operands that `fit`, in one order or the other.
bool is_either_way(const Value* value, std::string_view name, const std::function<bool(Value*, Value*)>& fit) {
  const Operation* op = value->producer(name);
  return op && (fit(op->operand(0), op->operand(1)) || fit(op->operand(1), op->operand(0)));
}

bool is_tanh_argument(Value* argument, Value* x) {
  const ScaledProduct outer(argument);
  return outer.factors.size() == 1 && outer.is(std::sqrt(2 / std::numbers::pi), outer.factors) &&
         is_either_way(outer.factors[0], kAddOp, [&](const Value* linear, Value* cubic) {
           return linear == x && ScaledProduct(cubic).is(0.044715, {x, x, x});
         });
}

bool raise_gelu(Rewriter& b, const Operation& op) {
  const ScaledProduct whole(op.result());
  if (whole.factors.size() != 2 || !whole.is(0.5, whole.factors)) return false;
  for (size_t side = 0; side < 2; ++side) {
    Value* x = whole.factors[side];
    bool is_tanh = false;
    const auto is_gate = [&](const Value* curve, const Value* one) {
      const Operation* function = curve->producer();
      if (!function || constant_number(one) != 1) return false;
      is_tanh = function->is(kTanhOp);
      return is_tanh ? is_tanh_argument(function->operand(0), x)
                     : function->is(kErfOp) && ScaledProduct(function->operand(0)).is(1 / std::numbers::sqrt2, {x});
    };
    if (is_either_way(whole.factors[1 - side], kAddOp, is_gate) &&
        provably_same_shape(x->type(), op.result()->type())) {
      return b.replace(b(kGeluOp, {x}, {{kApproximateAttr, is_tanh}}));
    }
  }
  return false;
}

/// What `value` is the mean of, along the last axis, or null.
Value* averaged(const Value* value) {
  const Operation* mean = value->producer(kReduceOp);
  if (!mean || mean->attr(kKindAttr) != Reduction::Mean || !value->type().has_rank()) return nullptr;
  const Ints axes = distinct_axes(value->type(), mean->attr(kAxesAttr));
  return axes == Ints{value->type().rank() - 1} ? mean->operand(0) : nullptr;
}

struct Normalization {
  Value* x;
  double epsilon;
};

std::optional<Normalization> normalization_of(const Value* value) {
  const Operation* quotient = value->producer(kDivOp);
  const Operation* root = quotient ? quotient->operand(1)->producer(kSqrtOp) : nullptr;
  const Operation* centred = root ? quotient->operand(0)->producer(kSubOp) : nullptr;
  if (!centred || averaged(centred->operand(1)) != centred->operand(0)) return std::nullopt;
  std::optional<Normalization> found;
  is_either_way(root->operand(0), kAddOp, [&](const Value* variance, const Value* addend) {
    Value* squares = averaged(variance);
    const auto epsilon = constant_number(addend);
    if (squares && epsilon && ScaledProduct(squares).is(1, {centred->result(), centred->result()})) {
      found = {centred->operand(0), *epsilon};
    }
    return found.has_value();
  });
  return found;
}

bool raise_layer_norm(Rewriter& b, const Operation& op) {
  Value* raised = nullptr;
  return is_either_way(op.result(), kAddOp,
                       [&](const Value* scaled, Value* bias) {
                         return is_either_way(scaled, kMulOp, [&](const Value* normalized, Value* scale) {
                           const auto found = normalization_of(normalized);
                           if (!found || !provably_same_shape(found->x->type(), op.result()->type())) return false;
                           const Type row = Type::tensor(found->x->dtype(), {found->x->type().dim(-1)});
                           if (!provably_same_shape(scale->type(), row) || !provably_same_shape(bias->type(), row)) {
                             return false;
                           }
                           raised = b(kLayerNormOp, {found->x, scale, bias}, {{kEpsilonAttr, found->epsilon}});
                           return true;
                         });
                       }) &&
         b.replace(raised);
}

}  // namespace

void raise_composites(Program& program) {
  rewrite(program.body(), [](Rewriter& b, const Operation& op) {
    const bool is_sum = op.is(kAddOp);
    if (!is_sum && !op.is(kMulOp) && !op.is(kDivOp)) return false;
    return op.result()->dtype() == DType::F32 && (is_sum ? raise_layer_norm(b, op) : raise_gelu(b, op));
  });
}

}  // namespace pirogue::tensor
