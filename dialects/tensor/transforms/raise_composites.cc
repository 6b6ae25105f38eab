#include <cmath>
#include <numbers>

#include "dialects/tensor/op_views.h"
#include "dialects/tensor/tensor.h"
#include "dialects/tensor/transforms/raise_transformers.h"
#include "dialects/tensor/transforms/scaled_product.h"
#include "pir/match.h"
#include "pir/rewriter.h"

namespace pirogue::tensor {
namespace {

using namespace match;

bool is_number(const Value* value) { return constant_number(value).has_value(); }
bool is_one(const Value* value) { return constant_number(value) == 1; }

/// `coefficient * base ^ degree`.
auto monomial(double coefficient, const auto& base, size_t degree = 1) {
  return [=](Value* value) {
    const ScaledProduct product(value);
    return product.has_coefficient(coefficient) && product.factors.size() == degree &&
           product.factors == Values(degree, product.factors[0]) && base(product.factors[0]);
  };
}

/// The mean over the last axis.
auto row_mean(const auto& input) {
  return [=](const Value* value) {
    const auto mean = ReduceOp::producer_of(value);
    return mean && mean.kind() == Reduction::Mean && value->type().has_rank() &&
           distinct_axes(value->type(), mean.axes()) == Ints{value->type().rank() - 1} && input(mean.input());
  };
}

bool raise_gelu(Rewriter& b, const Operation& root) {
  if (root.result()->dtype() != DType::F32) return false;
  const ScaledProduct product(root.result());
  if (product.factors.size() != 2 || !product.has_coefficient(0.5)) return false;

  Value *x = nullptr, *curve = nullptr;
  const auto exact = op(kErfOp, monomial(1 / std::numbers::sqrt2, same(x)));
  const auto cubic = commutative(kAddOp, same(x), monomial(0.044715, same(x), 3));
  const auto approximate = op(kTanhOp, monomial(std::sqrt(2 / std::numbers::pi), cubic));
  const auto gate = commutative(kAddOp, capture(curve, either(exact, approximate)), is_one);
  for (const size_t i : {0, 1}) {
    x = product.factors[i];
    if (gate(product.factors[1 - i]) && provably_same_shape(x->type(), root.result()->type())) {
      return b.replace(b(kGeluOp, {x}, {{kApproximateAttr, curve->producer()->is(kTanhOp)}}));
    }
  }
  return false;
}

bool raise_layer_norm(Rewriter& b, const Operation& root) {
  Value *x = nullptr, *c = nullptr, *epsilon = nullptr, *scale = nullptr, *bias = nullptr;
  const auto centred = capture(c, op(kSubOp, capture(x), row_mean(same(x))));
  const auto variance = row_mean(monomial(1, same(c), 2));
  const auto normalized = op(kDivOp, centred, op(kSqrtOp, commutative(kAddOp, variance, capture(epsilon, is_number))));
  const auto layer_norm = commutative(kAddOp, commutative(kMulOp, normalized, capture(scale)), capture(bias));
  if (!layer_norm(root.result()) || x->dtype() != DType::F32 ||
      !provably_same_shape(x->type(), root.result()->type())) {
    return false;
  }
  const Type row = Type::tensor(DType::F32, {x->type().dim(-1)});
  return provably_same_shape(scale->type(), row) && provably_same_shape(bias->type(), row) &&
         b.replace(b(kLayerNormOp, {x, scale, bias}, {{kEpsilonAttr, *constant_number(epsilon)}}));
}

bool raise_rms_norm(Rewriter& b, const Operation& root) {
  Value *x = nullptr, *squared = nullptr, *epsilon = nullptr, *scale = nullptr;
  const auto mean_square = commutative(kAddOp, row_mean(monomial(1, capture(squared), 2)), capture(epsilon, is_number));
  const auto is_minus_half = [](const Value* value) { return constant_number(value) == -0.5; };
  const auto inverse_root =
      either(op(kDivOp, is_one, op(kSqrtOp, mean_square)), op(kPowOp, mean_square, is_minus_half));
  const auto normalized =
      either(op(kDivOp, capture(x), op(kSqrtOp, mean_square)), commutative(kMulOp, capture(x), inverse_root));
  if (!commutative(kMulOp, one_use(normalized), capture(scale))(root.result()) || x != squared ||
      x->dtype() != DType::F32) {
    return false;
  }
  return provably_same_shape(scale->type(), Type::tensor(DType::F32, {x->type().dim(-1)})) &&
         root.result()->type().rank() == x->type().rank() &&
         b.replace(b(kRmsNormOp, {x, scale}, {{kEpsilonAttr, *constant_number(epsilon)}}));
}

}  // namespace

void raise_composites(Program& program) {
  apply_patterns(program.body(), {{kMulOp, raise_gelu}, {kDivOp, raise_gelu}, {kAddOp, raise_layer_norm}});
  // A layer norm holds one.
  apply_patterns(program.body(), {{kMulOp, raise_rms_norm}});
}

}  // namespace pirogue::tensor
