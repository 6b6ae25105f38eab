#include "dialects/tensor/elementary.h"

#include <cfloat>
#include <cmath>
#include <numbers>

#include "dialects/tensor/definitions.h"

namespace pirogue::tensor {
namespace {

/// sqrt(1 - x * x), without cancellation near 1.
Term sqrt_one_minus_square(const Term& x) { return sqrt((1 - x) * (1 + x)); }

Term with_sign_of(Term size, Term x) { return select(x < 0, -size, size); }

/// log(1 + `excess`), where that is close to log(2x) for an x whose square may overflow.
Term log_of_nearly_twice(const Term& x, Term excess) {
  return select(x > 1e9, log(x) + std::numbers::ln2, excess.apply(kLog1pOp));
}

template <Term (*function)(const Term&)>
OpDef unary_op(OpName name, std::string_view summary) {
  const auto expand = [](Builder& b, const Operation& op) -> Values {
    const Term x(b, op.operand(0));
    return {x.like(function(x.widened()))};
  };
  return {.name = name,
          .operands = 1,
          .infer = [](Inference& c) { c.add_result(float_tensor(c, 0)); },
          .simplify = replace_by_expansion,
          .expand = expand,
          .operand_names = {"x"},
          .summary = summary};
}

void infer_fmod(Inference& c) {
  if (same_dtype(c, 0, 2) == DType::Bool) fail("does not take bool");
  c.add_result(broadcast_operands(c, c.tensor(0).dtype()));
}

Values expand_fmod(Builder& b, const Operation& op) { return {fmod({b, op.operand(0)}, {b, op.operand(1)})}; }

}  // namespace

Term tan(const Term& x) { return x.apply(kSinOp) / x.apply(kCosOp); }
Term asin(const Term& x) { return x.apply(kAtan2Op, {sqrt_one_minus_square(x)}); }
Term acos(const Term& x) { return sqrt_one_minus_square(x).apply(kAtan2Op, {x}); }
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

Term trunc(const Term& x) { return select(x < 0, x.apply(kCeilOp), floor(x)); }

Term fmod(const Term& x, const Term& y) {
  return is_float(x.dtype()) ? with_sign_of(abs(x) % abs(y), x) : x - trunc_div(x, y) * y;
}

Term sign(const Term& x) {
  const Term result = (x > 0).cast(x.dtype()) - (x < 0).cast(x.dtype());
  return is_float(x.dtype()) ? select(is_nan(x), x, result) : result;
}

// At a tie, `max` and `min` both pass the gradient to their second operand, so the two halves add up. With `abs` they
// would not.
Term log_add_exp(const Term& x, const Term& y) { return max(x, y) + exp(min(y - x, x - y)).apply(kLog1pOp); }
Term softplus(const Term& x) { return max(x, 0) + exp(min(-x, x)).apply(kLog1pOp); }

void add_elementary_ops(Dialect& dialect) {
  dialect.ops.push_back(unary_op<tan>(kTanOp, "The tangent."));
  dialect.ops.push_back(unary_op<asin>(kAsinOp, "The arc sine."));
  dialect.ops.push_back(unary_op<acos>(kAcosOp, "The arc cosine."));
  dialect.ops.push_back(unary_op<atan>(kAtanOp, "The arc tangent."));
  dialect.ops.push_back(unary_op<trunc>(kTruncOp, "Rounds towards zero."));
  dialect.ops.push_back({.name = kFmodOp,
                         .operands = 2,
                         .infer = infer_fmod,
                         .simplify = replace_by_expansion,
                         .expand = expand_fmod,
                         .operand_names = {"x", "y"},
                         .summary = "The remainder, with the sign of `x`."});
}

// A step of between a half and one unit in the last place rounds to the neighbour.
Term next_after(const Term& x, const Term& target) {
  const bool is_f64 = x.dtype() == DType::F64;
  const double roundoff = is_f64 ? 0x1p-53 : 0x1p-24, largest = is_f64 ? DBL_MAX : FLT_MAX;
  const Term exact = x.cast(DType::F64);
  const Term step = max(abs(exact) * (roundoff * (1 + 2 * roundoff)), is_f64 ? DBL_TRUE_MIN : FLT_TRUE_MIN);
  const Term next = select(abs(x) == INFINITY, sign(x) * largest, x.like(exact + select(x < target, step, -step)));
  return select((x == target) | is_nan(target), target, next);
}

Term shift_bits(const Term& x, const Term& count, bool is_left) {
  // The sign bit's power of two is negative, so it cannot be a divisor. A shift that far leaves only the sign.
  const int64_t usable = 8 * static_cast<int64_t>(size_of(x.dtype())) - (is_signed(x.dtype()) && !is_left);
  Ints powers;
  for (int64_t bit = 0; bit < usable; ++bit) powers.push_back(static_cast<int64_t>(uint64_t{1} << bit));
  const Term bits = count.cast(DType::I64), is_usable = (bits >= 0) & (bits < usable);
  const Term factor =
      x.with(constant(x.builder(), Tensor::of_ints(x.dtype(), {usable}, powers))).take(select(is_usable, bits, 0));
  return is_left ? select(is_usable, x * factor, 0) : select(is_usable, x / factor, x.like(0) - x.like(x < 0));
}

}  // namespace pirogue::tensor
