#include "dialects/tensor/transforms/scaled_product.h"

#include <algorithm>
#include <cmath>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"

namespace pirogue::tensor {
namespace {

/// One that cannot add an axis.
std::optional<double> plain_number(const Operation& op, size_t index) {
  const Type &own = op.operand(index)->type(), &other = op.operand(1 - index)->type();
  return own.has_rank() && other.has_rank() && own.rank() <= other.rank() ? constant_number(op.operand(index))
                                                                          : std::nullopt;
}

}  // namespace

bool ScaledProduct::is(double wanted, const Values& others) const {
  constexpr double kRounding = 2e-7;
  return std::abs(number - wanted) <= kRounding * wanted && std::ranges::is_permutation(factors, others);
}

void ScaledProduct::include(Value* value, bool is_root) {
  // It also bounds the recursion.
  constexpr size_t kMaxSteps = 8;
  const Operation* op = (is_root || value->sole_user()) && is_float(value->dtype()) && ++steps_ <= kMaxSteps
                            ? value->producer()
                            : nullptr;
  if (op && op->is(kMulOp)) {
    for (size_t side = 0; side < 2; ++side) {
      const auto factor = plain_number(*op, side);
      factor ? void(number *= *factor) : include(op->operand(side));
    }
  } else if (const auto divisor = op && op->is(kDivOp) ? plain_number(*op, 1) : std::nullopt) {
    number /= *divisor;
    include(op->operand(0));
  } else if (op && op->is(kPowOp) && plain_number(*op, 1) == 3) {
    factors.insert(factors.end(), 3, op->operand(0));
  } else {
    factors.push_back(value);
  }
}

}  // namespace pirogue::tensor
