#include "dialects/tensor/elementwise_table.h"

#include <cmath>
#include <numbers>

#include "dialects/expr/ops.h"
#include "dialects/tensor/ops.h"

namespace pirogue::tensor {
namespace {

using expr::Scalar;

template <const OpName& kName>
Scalar unary(const Element& e) {
  return Scalar::apply(kName, {e.x});
}

template <const OpName& kName>
Scalar binary(const Element& e) {
  return Scalar::apply(kName, {e.x, e.y});
}

Scalar sigmoid(Scalar x) { return 1 / (1 + exp(-x)); }

/// Whether truncating division rounded up, and its remainder has the wrong sign.
Scalar rounded_up(Scalar remainder, Scalar divisor) { return (remainder != 0) & ((remainder < 0) ^ (divisor < 0)); }

Scalar floor_div(const Element& e) {
  if (is_float(e.x.dtype())) return Scalar::apply(expr::kFloorOp, {e.x / e.y});
  return e.x / e.y - rounded_up(e.x % e.y, e.y).cast(e.x.dtype());
}

Scalar mod(const Element& e) {
  const Scalar remainder = e.x % e.y;
  return select(rounded_up(remainder, e.y), remainder + e.y, remainder);
}

// The formula has a value for a divisor of 0 too, so folding it would drop the check on one that may be.
Dim mod_of_sizes(const Dim& a, const Dim& b) {
  return provably_less(0, b) || provably_less(b, 0) ? a - a / b * b : Dim::unknown();
}

Scalar gelu(const Element& e) {
  const Scalar x = e.x;
  if (!e.op.attr(kApproximateAttr)) return 0.5 * x * (1 + Scalar::apply(expr::kErfOp, {x * (1 / std::numbers::sqrt2)}));
  return 0.5 * x * (1 + tanh(std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x)));
}

Scalar hard_sigmoid(const Element& e) { return clamp(fma(e.x, e.attr(kSlopeAttr), e.attr(kOffsetAttr)), 0, 1); }

Scalar round(const Element& e) {
  if (e.op.attr(kHalfToEvenAttr)) return Scalar::apply(expr::kRintOp, {e.x});
  // Adding a half first would round up the float just below one.
  const Scalar size = abs(e.x), whole = Scalar::apply(expr::kFloorOp, {size});
  const Scalar rounded = select(size - whole >= 0.5, whole + 1, whole);
  return select(e.x < 0, -rounded, rounded);
}

// The quotient corrects for the rounding of 1 + x.
Scalar log1p(Scalar x) {
  const Scalar sum = 1 + x;
  return select((sum == 1) | (sum == INFINITY), x, Scalar::apply(expr::kLogOp, {sum}) * (x / (sum - 1)));
}

/// For two operands of which the result is one.
Terms either(const Point& p, const Term& is_first) { return {select(is_first, p.d, 0), select(is_first, 0, p.d)}; }

Terms power_gradient(const Point& p) {
  return {p.times(select(p.y == 0, 0, p.y * pow(p.x, p.y - 1))), p.times(select(p.x == 0, 0, p.out * log(p.x)))};
}

Terms clamp_gradient(const Point& p) {
  const Term is_inside = (p.y < p.x) & (p.x < p.z), is_high = p.out == p.z;
  return {select(is_inside, p.d, 0), select(is_inside | is_high, 0, p.d), select(is_high, p.d, 0)};
}

Terms atan2_gradient(const Point& p) {
  const Term square = p.x * p.x + p.y * p.y;
  return {p.times(p.y / square), p.times(-p.x / square)};
}

Terms gelu_gradient(const Point& p) {
  constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Term x = p.x, square = x * x;
  if (!p.op.attr(kApproximateAttr)) {
    return {p.d * 0.5 *
            (1 + (x * (1 / std::numbers::sqrt2)).apply(kErfOp) + kRootOfTwoOverPi * x * exp(square * -0.5))};
  }
  const Term t = tanh(kRootOfTwoOverPi * x * (1 + 0.044715 * square));
  return {p.d * 0.5 * (1 + t + kRootOfTwoOverPi * x * (1 - t * t) * (1 + 3 * 0.044715 * square))};
}

Terms silu_gradient(const Point& p) {
  const Term gate = tensor::sigmoid(p.x);
  return {p.d * gate * (1 + p.x * (1 - gate))};
}

Terms hard_swish_gradient(const Point& p) {
  const Term scaled = p.x * p.attr(kSlopeAttr), gate = scaled + p.attr(kOffsetAttr);
  return {select(gate <= 0, 0, select(gate < 1, p.d * (gate + scaled), p.d))};
}

}  // namespace

std::vector<ElementwiseRow> elementwise_rows() {
  using enum Takes;
  using E = const Element&;
  using P = const Point&;
  using D = const Dim&;
  const std::vector<AttrDef> line = {kSlopeAttr, kOffsetAttr};
  // clang-format off
  return {
      {.name = kAddOp, .operands = 2, .takes = Numbers, .formula = binary<expr::kAddOp>,
       .gradient = [](P p) { return Terms{p.d, p.d}; }, .on_sizes = [](D a, D b) { return a + b; },
       .summary = "`x + y`."},
      {.name = kSubOp, .operands = 2, .takes = Numbers, .formula = binary<expr::kSubOp>,
       .gradient = [](P p) { return Terms{p.d, -p.d}; }, .on_sizes = [](D a, D b) { return a - b; }, .identity = 0,
       .summary = "`x - y`."},
      {.name = kMulOp, .operands = 2, .takes = Numbers, .formula = binary<expr::kMulOp>,
       .gradient = [](P p) { return Terms{p.d * p.y, p.d * p.x}; }, .on_sizes = [](D a, D b) { return a * b; },
       .identity = 1, .summary = "`x * y`."},
      {.name = kDivOp, .operands = 2, .takes = Numbers, .formula = binary<expr::kDivOp>,
       .gradient = [](P p) { return Terms{p.times(1 / p.y), p.times(-p.out / p.y)}; }, .identity = 1,
       .summary = "`x / y`. Integers round towards zero."},
      {.name = kFloorDivOp, .operands = 2, .takes = Numbers, .formula = floor_div,
       .on_sizes = [](D a, D b) { return a / b; }, .is_sensitive = true, .summary = "`x / y`, rounded down."},
      {.name = kModOp, .operands = 2, .takes = Numbers, .formula = mod,
       .gradient = [](P p) { return Terms{p.d, p.times(-floor(p.x / p.y))}; }, .on_sizes = mod_of_sizes,
       .is_sensitive = true, .summary = "The remainder, with the sign of `y`."},
      {.name = kMinOp, .operands = 2, .takes = Numbers, .formula = binary<expr::kMinimumOp>,
       .gradient = [](P p) { return either(p, p.x < p.y); }, .on_sizes = pirogue::min,
       .summary = "The smaller, or NaN if either is."},
      {.name = kMaxOp, .operands = 2, .takes = Numbers, .formula = binary<expr::kMaximumOp>,
       .gradient = [](P p) { return either(p, p.x > p.y); }, .on_sizes = pirogue::max,
       .summary = "The larger, or NaN if either is."},
      {.name = kPowOp, .operands = 2, .takes = Numbers, .formula = binary<expr::kPowOp>, .gradient = power_gradient,
       .identity = 1, .is_sensitive = true, .summary = "`x` to the power `y`."},
      {.name = kClampOp, .operands = 3, .takes = Numbers, .formula = [](E e) { return clamp(e.x, e.y, e.z); },
       .gradient = clamp_gradient, .summary = "`min(max(x, y), z)`."},

      {.name = kLessOp, .operands = 2, .takes = Anything, .formula = [](E e) { return e.x < e.y; }, .gives_bool = true,
       .summary = "`x < y`."},
      {.name = kLessEqualOp, .operands = 2, .takes = Anything, .formula = [](E e) { return e.x <= e.y; },
       .gives_bool = true, .summary = "`x <= y`."},
      {.name = kEqualOp, .operands = 2, .takes = Anything, .formula = [](E e) { return e.x == e.y; },
       .gives_bool = true, .summary = "`x == y`."},
      {.name = kNotEqualOp, .operands = 2, .takes = Anything, .formula = [](E e) { return e.x != e.y; },
       .gives_bool = true, .summary = "`x != y`."},
      {.name = kAndOp, .operands = 2, .takes = Bits, .formula = binary<expr::kAndOp>, .summary = "Bitwise and."},
      {.name = kOrOp, .operands = 2, .takes = Bits, .formula = binary<expr::kOrOp>, .summary = "Bitwise or."},
      {.name = kXorOp, .operands = 2, .takes = Bits, .formula = binary<expr::kXorOp>, .summary = "Bitwise xor."},
      {.name = kNotOp, .takes = Bits, .formula = [](E e) { return e.x.dtype() == DType::Bool ? e.x ^ 1 : -e.x - 1; },
       .summary = "Logical not of bools, and bitwise not of integers."},

      {.name = kNegOp, .takes = Numbers, .formula = unary<expr::kNegOp>, .gradient = [](P p) { return Terms{-p.d}; },
       .summary = "`-x`."},
      {.name = kAbsOp, .takes = Numbers, .formula = unary<expr::kAbsOp>,
       .gradient = [](P p) { return Terms{select(p.x > 0, p.d, select(p.x < 0, -p.d, 0))}; },
       .summary = "The absolute value."},
      {.name = kFloorOp, .formula = unary<expr::kFloorOp>, .summary = "Rounds down."},
      {.name = kCeilOp, .formula = unary<expr::kCeilOp>, .summary = "Rounds up."},
      {.name = kRoundOp, .formula = round, .attrs = {{kHalfToEvenAttr, false}},
       .summary = "Rounds to nearest. Halves go away from zero, or to even."},
      {.name = kSqrtOp, .formula = unary<expr::kSqrtOp>, .gradient = [](P p) { return Terms{p.times(0.5 / p.out)}; },
       .summary = "The square root."},
      {.name = kExpOp, .formula = unary<expr::kExpOp>, .gradient = [](P p) { return Terms{p.times(p.out)}; },
       .is_sensitive = true, .summary = "The exponential."},
      {.name = kLogOp, .formula = unary<expr::kLogOp>, .gradient = [](P p) { return Terms{p.times(1 / p.x)}; },
       .is_sensitive = true, .summary = "The natural logarithm."},
      {.name = kSinOp, .formula = unary<expr::kSinOp>, .gradient = [](P p) { return Terms{p.d * p.x.apply(kCosOp)}; },
       .is_sensitive = true, .summary = "The sine."},
      {.name = kCosOp, .formula = unary<expr::kCosOp>, .gradient = [](P p) { return Terms{-p.d * p.x.apply(kSinOp)}; },
       .is_sensitive = true, .summary = "The cosine."},
      {.name = kTanhOp, .formula = unary<expr::kTanhOp>,
       .gradient = [](P p) { return Terms{p.d * (1 - p.out * p.out)}; }, .summary = "The hyperbolic tangent."},
      {.name = kErfOp, .formula = unary<expr::kErfOp>,
       .gradient = [](P p) { return Terms{p.d * (2 * std::numbers::inv_sqrtpi) * exp(-p.x * p.x)}; },
       .summary = "The error function."},
      {.name = kAtan2Op, .operands = 2, .formula = binary<expr::kAtan2Op>, .gradient = atan2_gradient,
       .summary = "C's `atan2(x, y)`."},
      {.name = kLog1pOp, .formula = [](E e) { return log1p(e.x); },
       .gradient = [](P p) { return Terms{p.times(1 / (1 + p.x))}; }, .is_sensitive = true,
       .summary = "`log(1 + x)`, accurate near zero."},
      {.name = kExpm1Op, .formula = [](E e) { return tanh(e.x * 0.5) * (exp(e.x) + 1); },
       .gradient = [](P p) { return Terms{p.times(exp(p.x))}; }, .is_sensitive = true,
       .summary = "`exp(x) - 1`, accurate near zero."},

      {.name = kReluOp, .takes = Numbers, .formula = [](E e) { return at_least(e.x, 0); },
       .gradient = [](P p) { return Terms{select(p.out > 0, p.d, 0)}; }, .summary = "`max(x, 0)`."},
      {.name = kPreluOp, .operands = 2, .formula = [](E e) { return select(e.x > 0, e.x, e.x * e.y); },
       .gradient = [](P p) { return Terms{select(p.x > 0, p.d, p.d * p.y), select(p.x > 0, 0, p.d * p.x)}; },
       .summary = "`x` where it is positive, and else `x * y`."},
      {.name = kSigmoidOp, .formula = [](E e) { return sigmoid(e.x); },
       .gradient = [](P p) { return Terms{p.d * p.out * (1 - p.out)}; }, .summary = "`1 / (1 + exp(-x))`."},
      {.name = kSiluOp, .formula = [](E e) { return e.x * sigmoid(e.x); }, .gradient = silu_gradient,
       .summary = "`x * sigmoid(x)`."},
      {.name = kGeluOp, .formula = gelu, .gradient = gelu_gradient, .attrs = {{kApproximateAttr, false}},
       .summary = "GELU, by `erf`, or with `approximate` by `tanh`."},
      {.name = kHardSigmoidOp, .formula = hard_sigmoid,
       .gradient = [](P p) { return Terms{select((p.out > 0) & (p.out < 1), p.d * p.attr(kSlopeAttr), 0)}; },
       .attrs = line, .summary = "`clamp(x * slope + offset, 0, 1)`."},
      {.name = kHardSwishOp, .formula = [](E e) { return e.x * hard_sigmoid(e); }, .gradient = hard_swish_gradient,
       .attrs = line, .summary = "`x * hard_sigmoid(x)`."},
  };
  // clang-format on
}

}  // namespace pirogue::tensor
