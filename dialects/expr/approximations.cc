#include "dialects/expr/approximations.h"

#include <array>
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
/// Adding it rounds to an integer, and leaves that in the low bits.
constexpr double kRounder = 0x1.8p23;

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
  const Scalar rounded = fma(x, std::numbers::log2e, kRounder);
  const Scalar n = rounded - kRounder;
  const Scalar r = fma(n, -kLn2Low, fma(n, -kLn2High, x));
  return {rounded.bitcast(DType::I32) - x.constant(kRounder).bitcast(DType::I32), r};
}

/// (exp(r) - 1 - r) / r^2, for such an r.
Scalar series_from_square(Scalar r) { return polynomial(r, {1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040}); }

/// x / 2π less the nearest integer, in f64, for an f32 of any size: Payne and Hanek's reduction. Each part of 1 / 2π
/// has 28 bits, so its product with x is exact, and so is the sum for as long as it may have whole turns.
Scalar turns_of(Scalar x) {
  constexpr std::array kLeading = {0x1.45f306cp-3, 0x1.c9c882ap-31, 0x1.4fe13a8p-61, 0x1.f47d4dp-88, 0x1.bb81b6cp-115};
  constexpr double kRest = 0x1.4acc9e21c820ffp-145;
  const Scalar wide = x.cast(DType::F64);
  Scalar turns = wide.constant(0);
  for (const double part : kLeading) {
    turns = fma(wide, part, turns);
    turns = turns - Scalar::apply(kRintOp, {turns});
  }
  return fma(wide, kRest, turns);
}

/// Of at most a quarter of a turn, which is in f64. The polynomial is a minimax fit.
Scalar sine_of_turns(Scalar turns) {
  const Scalar r = (turns * (2 * std::numbers::pi)).cast(DType::F32), square = r * r;
  return fma(r * square, polynomial(square, {-0.166666597, 0.00833306927, -0.000198097769, 2.60609568e-06}), r);
}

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

// erf(x) = 1 - 2^y = (1 - 2^n) - 2^n (2^r - 1), in which nothing cancels near zero. The polynomials are minimax fits,
// of y / x and of (2^r - 1) / r. From 4 on, the result rounds to 1.
Values approximate_erf(Builder& b, const Operation& op) {
  const Scalar x(b, op.operand(0)), size = at_most(abs(x), 4);
  const Scalar slope = polynomial(size, {-1.62790704, -0.918444693, -0.148321569, 0.0278522111, -0.000265117444,
                                         -0.0018281599, 0.000557350286, -5.97532453e-05});
  const Scalar biased = fma(size, slope, kRounder + kExponentBias);
  const Scalar r = fma(size, slope, (kRounder + kExponentBias) - biased);
  const Scalar scale = (biased.bitcast(DType::U32) << kFractionBits).bitcast(DType::F32);
  const Scalar series =
      polynomial(r, {-0.693147182, -0.240226492, -0.0555036739, -0.00961831119, -0.00133873778, -0.000153822373});
  return {with_sign_of(fma(series * r, scale, 1 - scale), x).value()};
}

// sin(t) = sin(1/2 - t) = sin(-1/2 - t), in turns.
Values approximate_sin(Builder& b, const Operation& op) {
  const Scalar x(b, op.operand(0)), turns = turns_of(abs(x));
  const Scalar sine = sine_of_turns(clamp(turns, -0.5 - turns, 0.5 - turns));
  return {(sine.bitcast(DType::U32) ^ (x.bitcast(DType::U32) & 0x1p31)).bitcast(DType::F32).value()};
}

Values approximate_cos(Builder& b, const Operation& op) {
  return {sine_of_turns(0.25 - abs(turns_of({b, op.operand(0)}))).value()};
}

}  // namespace pirogue::expr
