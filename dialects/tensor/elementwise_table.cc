#include "dialects/tensor/elementwise_table.h"

#include <cmath>
#include <numbers>

#include "dialects/expr/ops.h"
#include "dialects/tensor/ops.h"

namespace pirogue::tensor {
namespace {

using expr::Scalar;

ElementwiseRow sensitive(ElementwiseRow row) {
  row.is_sensitive = true;
  return row;
}

Scalar same_name(const Element& e) {
  const std::string name = fmt::format("expr.{}", e.op.def().short_name());
  return e.op.operands().size() == 1 ? Scalar::apply(name, {e.x}) : Scalar::apply(name, {e.x, e.y});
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

// The quotient makes up for the rounding of 1 + x.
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
      {kAddOp, 2, Numbers, same_name, [](P p) { return Terms{p.d, p.d}; }, {}, false, [](D a, D b) { return a + b; }},
      {kSubOp, 2, Numbers, same_name, [](P p) { return Terms{p.d, -p.d}; },
       {}, false, [](D a, D b) { return a - b; }, 0},
      {kMulOp, 2, Numbers, same_name, [](P p) { return Terms{p.d * p.y, p.d * p.x}; },
       {}, false, [](D a, D b) { return a * b; }, 1},
      {kDivOp, 2, Numbers, same_name, [](P p) { return Terms{p.times(1 / p.y), p.times(-p.out / p.y)}; },
       {}, false, nullptr, 1},  // integers truncate
      sensitive({kFloorDivOp, 2, Numbers, floor_div, nullptr, {}, false, [](D a, D b) { return a / b; }}),
      sensitive({kModOp, 2, Numbers, mod, [](P p) { return Terms{p.d, p.times(-floor(p.x / p.y))}; },
                 {}, false, mod_of_sizes}),
      {kMinOp, 2, Numbers, [](E e) { return Scalar::apply(expr::kMinimumOp, {e.x, e.y}); },
       [](P p) { return either(p, p.x < p.y); }, {}, false, pirogue::min},
      {kMaxOp, 2, Numbers, [](E e) { return Scalar::apply(expr::kMaximumOp, {e.x, e.y}); },
       [](P p) { return either(p, p.x > p.y); }, {}, false, pirogue::max},
      sensitive({kPowOp, 2, Numbers, same_name, power_gradient, {}, false, nullptr, 1}),
      {kClampOp, 3, Numbers, [](E e) { return clamp(e.x, e.y, e.z); }, clamp_gradient},

      {kLessOp, 2, Anything, [](E e) { return e.x < e.y; }, nullptr, {}, true},
      {kLessEqualOp, 2, Anything, [](E e) { return e.x <= e.y; }, nullptr, {}, true},
      {kEqualOp, 2, Anything, [](E e) { return e.x == e.y; }, nullptr, {}, true},
      {kNotEqualOp, 2, Anything, [](E e) { return e.x != e.y; }, nullptr, {}, true},
      {kAndOp, 2, Bits, same_name},
      {kOrOp, 2, Bits, same_name},
      {kXorOp, 2, Bits, same_name},
      {kNotOp, 1, Bits, [](E e) { return e.x.dtype() == DType::Bool ? e.x ^ 1 : -e.x - 1; }},

      {kNegOp, 1, Numbers, same_name, [](P p) { return Terms{-p.d}; }},
      {kAbsOp, 1, Numbers, same_name, [](P p) { return Terms{select(p.x > 0, p.d, select(p.x < 0, -p.d, 0))}; }},
      {kFloorOp, 1, Floats, same_name},
      {kCeilOp, 1, Floats, same_name},
      {kRoundOp, 1, Floats, round, nullptr, {{kHalfToEvenAttr, false}}},
      {kSqrtOp, 1, Floats, same_name, [](P p) { return Terms{p.times(0.5 / p.out)}; }},
      sensitive({kExpOp, 1, Floats, same_name, [](P p) { return Terms{p.times(p.out)}; }}),
      sensitive({kLogOp, 1, Floats, same_name, [](P p) { return Terms{p.times(1 / p.x)}; }}),
      sensitive({kSinOp, 1, Floats, same_name, [](P p) { return Terms{p.d * p.x.apply(kCosOp)}; }}),
      sensitive({kCosOp, 1, Floats, same_name, [](P p) { return Terms{-p.d * p.x.apply(kSinOp)}; }}),
      {kTanhOp, 1, Floats, same_name, [](P p) { return Terms{p.d * (1 - p.out * p.out)}; }},
      {kErfOp, 1, Floats, same_name, [](P p) { return Terms{p.d * (2 * std::numbers::inv_sqrtpi) * exp(-p.x * p.x)}; }},
      {kAtan2Op, 2, Floats, same_name, atan2_gradient},
      sensitive({kLog1pOp, 1, Floats, [](E e) { return log1p(e.x); },
                 [](P p) { return Terms{p.times(1 / (1 + p.x))}; }}),
      sensitive({kExpm1Op, 1, Floats, [](E e) { return tanh(e.x * 0.5) * (exp(e.x) + 1); },  // nothing cancels near zero
                 [](P p) { return Terms{p.times(exp(p.x))}; }}),

      {kReluOp, 1, Numbers, [](E e) { return at_least(e.x, 0); }, [](P p) { return Terms{select(p.out > 0, p.d, 0)}; }},
      {kPreluOp, 2, Floats, [](E e) { return select(e.x > 0, e.x, e.x * e.y); },
       [](P p) { return Terms{select(p.x > 0, p.d, p.d * p.y), select(p.x > 0, 0, p.d * p.x)}; }},
      {kSigmoidOp, 1, Floats, [](E e) { return sigmoid(e.x); }, [](P p) { return Terms{p.d * p.out * (1 - p.out)}; }},
      {kSiluOp, 1, Floats, [](E e) { return e.x * sigmoid(e.x); }, silu_gradient},
      {kGeluOp, 1, Floats, gelu, gelu_gradient, {{kApproximateAttr, false}}},
      {kHardSigmoidOp, 1, Floats, hard_sigmoid,
       [](P p) { return Terms{select((p.out > 0) & (p.out < 1), p.d * p.attr(kSlopeAttr), 0)}; }, line},
      {kHardSwishOp, 1, Floats, [](E e) { return e.x * hard_sigmoid(e); }, hard_swish_gradient, line},
  };
  // clang-format on
}

}  // namespace pirogue::tensor
