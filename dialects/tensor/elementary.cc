#include "dialects/tensor/elementary.h"

#include <numbers>

#include "dialects/tensor/ops.h"

namespace pirogue::tensor {
namespace {

/// The other side of a right triangle whose longest is 1.
Term other_side(const Term& x) { return sqrt((1 - x) * (1 + x)); }

Term with_sign_of(Term size, Term x) { return select(x < 0, -size, size); }

/// log(1 + `excess`), where that is close to log(2x) for an x whose square may overflow.
Term log_of_nearly_twice(const Term& x, Term excess) {
  return select(x > 1e9, log(x) + std::numbers::ln2, excess.apply(kLog1pOp));
}

}  // namespace

Term tan(const Term& x) { return x.apply(kSinOp) / x.apply(kCosOp); }
Term asin(const Term& x) { return x.apply(kAtan2Op, {other_side(x)}); }
Term acos(const Term& x) { return other_side(x).apply(kAtan2Op, {x}); }
Term atan(const Term& x) { return x.apply(kAtan2Op, {1}); }

// exp(|x|) overflows before the result does, so it is taken in two factors.
Term cosh(const Term& x) {
  const Term root = exp(abs(x) * 0.5);
  return 0.5 * root * root + 0.5 / root / root;
}

Term sinh(const Term& x) { return tanh(x) * cosh(x); }

Term asinh(const Term& x) {
  const Term size = abs(x), square = x * x;
  return with_sign_of(log_of_nearly_twice(size, size + square / (1 + sqrt(1 + square))), x);
}

Term acosh(const Term& x) { return log_of_nearly_twice(x, x - 1 + sqrt(x - 1) * sqrt(x + 1)); }
Term atanh(const Term& x) { return 0.5 * (x.apply(kLog1pOp) - (-x).apply(kLog1pOp)); }

Term sign(const Term& x) {
  const Term result = (x > 0).cast(x.dtype()) - (x < 0).cast(x.dtype());
  return is_float(x.dtype()) ? select(is_nan(x), x, result) : result;
}

Term softplus(const Term& x) { return max(x, 0) + exp(-abs(x)).apply(kLog1pOp); }

}  // namespace pirogue::tensor
