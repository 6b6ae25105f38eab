#include "dialects/expr/approximations.h"

#include <cmath>
#include <numbers>

#include "dialects/expr/scalar.h"

namespace pirogue::expr {
namespace {

constexpr int kFractionBits = 23;
constexpr int kExponentBias = 127;
// ln 2 in two parts. The first has few bits, so that its product with an exponent is exact.
constexpr double kLn2High = 355.0 / 512;
constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

/// Coefficients run from the constant term up.
Scalar polynomial(Scalar x, const Floats& coefficients) {
  Scalar sum = coefficients.back();
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = fma(sum, x, coefficients[i]);
  return sum;
}

Scalar power_of_two(Scalar exponent) { return ((exponent + kExponentBias) << kFractionBits).bitcast(DType::F32); }

/// `magnitude`, which is not negative, with the sign of `x`.
Scalar with_sign_of(Scalar magnitude, Scalar x) {
  return (magnitude.bitcast(DType::U32) | (x.bitcast(DType::U32) & 0x1p31)).bitcast(DType::F32);
}

/// An integer n and a float r, with x = n ln(2) + r and |r| <= ln(2) / 2.
std::pair<Scalar, Scalar> split_exponent(Scalar x) {
  constexpr double kRounder = 0x1.8p23;  // adding it rounds to an integer, and leaves that in the low bits
  const Scalar rounded = fma(x, std::numbers::log2e, kRounder);
  const Scalar n = rounded - kRounder;
  const Scalar r = fma(n, -kLn2Low, fma(n, -kLn2High, x));
  return {rounded.bitcast(DType::I32) - x.constant(kRounder).bitcast(DType::I32), r};
}

/// (exp(r) - 1 - r) / r^2, for such an r.
Scalar series_from_square(Scalar r) { return polynomial(r, {1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040}); }

}  // namespace

Scalar scaled_exp(Scalar x, int bits) {
  constexpr double kUnderflow = -104;
  const auto [n, r] = split_exponent(at_least(x, kUnderflow));
  return select(x < kUnderflow, 0, fma(fma(series_from_square(r), r, 1), r, 1) * power_of_two(n + bits));
}

// exp(x) = 2^n exp(r).
Values approximate_exp(Builder& b, const Operation& op) {
  const auto [n, r] = split_exponent(clamp(Scalar(b, op.operand(0)), -104, 89));
  const Scalar series = fma(fma(series_from_square(r), r, 1), r, 1);
  // 2^n in two factors, so that results overflow and turn denormal where they should.
  const Scalar half = n >> 1;
  return {(series * power_of_two(half) * power_of_two(n - half)).value()};
}

// log(2^n m) = n ln(2) + 2 atanh((m - 1) / (m + 1)), with m within a factor of sqrt(2) from 1.
Values approximate_log(Builder& b, const Operation& op) {
  const Scalar x(b, op.operand(0));
  const Scalar is_denormal = x < 0x1p-126;
  const Scalar bits = select(is_denormal, x * 0x1p23, x).bitcast(DType::I32);
  const Scalar exponent = (bits - x.constant(std::numbers::sqrt2 / 2).bitcast(DType::I32)) >> kFractionBits;
  const Scalar m = (bits - (exponent << kFractionBits)).bitcast(DType::F32);
  const Scalar n = select(is_denormal, exponent - 23, exponent).cast(DType::F32);
  const Scalar s = (m - 1) / (m + 1);
  const Scalar of_m = s * polynomial(s * s, {2, 2. / 3, 2. / 5, 2. / 7, 2. / 9});
  const Scalar finite = fma(n, kLn2High, fma(n, kLn2Low, of_m));
  const Scalar special = select(x == 0, -INFINITY, select(x < 0, NAN, x));
  return {select((x > 0) & (x < INFINITY), finite, special).value()};
}

// tanh(x) = e / (e + 2) with e = exp(2x) - 1 = 2^n (exp(r) - 1) + (2^n - 1), in which nothing cancels near zero.
Values approximate_tanh(Builder& b, const Operation& op) {
  const Scalar x(b, op.operand(0));
  const auto [n, r] = split_exponent(at_most(abs(x), 10) * 2);
  const Scalar scale = power_of_two(n);
  const Scalar e = fma(fma(series_from_square(r), r * r, r), scale, scale - 1);
  return {with_sign_of(e / (e + 2), x).value()};
}

// Taylor's series below 1, and above it formula 7.1.26 of Abramowitz and Stegun.
Values approximate_erf(Builder& b, const Operation& op) {
  Floats taylor;
  double scale = 2 * std::numbers::inv_sqrtpi;
  for (int n = 0; n <= 10; ++n) {
    taylor.push_back(scale / (2 * n + 1));
    scale /= -(n + 1);
  }
  const Scalar x(b, op.operand(0));
  const Scalar size = abs(x), square = x * x;
  const Scalar t = 1 / fma(size, 0.3275911, 1);
  const Scalar factor = t * polynomial(t, {0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429});
  const Scalar far = 1 - factor * exp(-at_most(square, 64));
  return {with_sign_of(select(size < 1, size * polynomial(square, taylor), far), x).value()};
}

}  // namespace pirogue::expr
