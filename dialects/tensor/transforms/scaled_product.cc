#include "dialects/tensor/transforms/scaled_product.h"

#include <cmath>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"

namespace pirogue::tensor {
namespace {

/// The operand, if it is a constant of one element that does not raise the rank of the result.
std::optional<double> plain_number(const Operation& op, size_t index) {
  const Type &own = op.operand(index)->type(), &other = op.operand(1 - index)->type();
  return own.has_rank() && other.has_rank() && own.rank() <= other.rank() ? constant_number(op.operand(index))
                                                                          : std::nullopt;
}

}  // namespace

bool ScaledProduct::has_coefficient(double wanted) const {
  constexpr double kRounding = 2e-7;
  return std::abs(coefficient - wanted) <= kRounding * wanted;
}

void ScaledProduct::include(Value* value, bool is_root) {
  // It also bounds the recursion.
  constexpr size_t kMaxSteps = 8;
  const Operation* op = (is_root || value->sole_user()) && is_float(value->dtype()) && ++steps_ <= kMaxSteps
                            ? value->producer()
                            : nullptr;
  if (op && op->is(kMulOp)) {
    for (size_t i = 0; i < 2; ++i) {
      const auto factor = plain_number(*op, i);
      factor ? void(coefficient *= *factor) : include(op->operand(i));
    }
  } else if (const auto divisor = op && op->is(kDivOp) ? plain_number(*op, 1) : std::nullopt) {
    coefficient /= *divisor;
    include(op->operand(0));
  } else if (op && op->is(kPowOp) && plain_number(*op, 1) == 3) {
    factors.insert(factors.end(), 3, op->operand(0));
  } else {
    factors.push_back(value);
  }
}

Value* strip_scale(Value* value, double& scale) {
  const ScaledProduct product(value);
  const bool is_moderate = std::abs(product.coefficient) > 0x1p-16 && std::abs(product.coefficient) < 0x1p16;
  if (!value->sole_user() || product.factors.size() != 1 || !is_moderate) return value;
  scale *= product.coefficient;
  return product.factors[0];
}

}  // namespace pirogue::tensor
