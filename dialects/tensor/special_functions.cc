#include "dialects/tensor/special_functions.h"

#include <array>
#include <cmath>
#include <numbers>

#include "dialects/tensor/elementary.h"

namespace pirogue::tensor {
namespace {

using std::numbers::pi;

/// The gamma functions recur up by this much, to where their asymptotic series are accurate in f64.
constexpr int kShift = 10;
/// B2, B4, B6 and so on.
constexpr std::array kBernoulli = {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6};

/// The constant term comes first.
Term polynomial(const Term& x, const Floats& coefficients) {
  Term sum = coefficients.back();
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = sum * x + coefficients[i];
  return sum;
}

/// The sum of B(k) * factor(k) / z^(k - 2), over even k from 2.
Term bernoulli_series(const Term& z, const std::function<double(double k)>& factor) {
  Floats coefficients;
  for (const double number : kBernoulli) {
    coefficients.push_back(number * factor(2.0 * static_cast<double>(coefficients.size() + 1)));
  }
  return polynomial(1 / (z * z), coefficients);
}

/// pi * x, less a multiple of pi, and exactly 0 for an integer.
Term half_turns(const Term& x) { return pi * (x - x.apply(kRoundOp)); }

/// Hurwitz's zeta function for a positive `q`, by Euler-Maclaurin summation.
Term zeta(double s, const Term& q) {
  const auto rising = [&](double k) { return std::exp(std::lgamma(s + k - 1) - std::lgamma(s) - std::lgamma(k + 1)); };
  const Term z = q + kShift;
  Term sum = pow(z, 1 - s) * (1 / (s - 1) + (0.5 + bernoulli_series(z, rising) / z) / z);
  for (int k = 0; k < kShift; ++k) sum = sum + pow(q + k, -s);
  return sum;
}

}  // namespace

Term log_gamma(const Term& x) {
  const Term y = select(x < 0, 1 - x, x), is_small = y < kShift, z = select(is_small, y + kShift, y);
  Term rising = y;
  for (int k = 1; k < kShift; ++k) rising = rising * (y + k);
  const Term stirling = (z - 0.5) * (log(z) - 1) + (std::log(2 * pi) - 1) / 2 +
                        bernoulli_series(z, [](double k) { return 1 / (k * (k - 1)); }) / z;
  const Term of_y = select((y == 1) | (y == 2), 0, stirling - log(select(is_small, rising, 1)));
  return select(x == -INFINITY, INFINITY, select(x < 0, log(pi / abs(sin(half_turns(x)))) - of_y, of_y));
}

Term digamma(const Term& x) {
  const Term y = select(x < 0, 1 - x, x), z = y + kShift, angle = half_turns(x);
  Term of_y = log(z) - (0.5 + bernoulli_series(z, [](double k) { return 1 / k; }) / z) / z;
  for (int k = 1; k < kShift; ++k) of_y = of_y - 1 / (y + k);
  of_y = of_y - 1 / y;
  return select(x < 0, select(angle == 0, NAN, of_y - pi * cos(angle) / sin(angle)), of_y);
}

// Below zero, the terms of the sum that are negative are those of two other sums, mirrored.
Term polygamma(const Term& x, int64_t order) {
  const double s = static_cast<double>(order) + 1, parity = order % 2 == 1 ? 1 : -1;
  const Term fraction = x - floor(x), negative_terms = parity * (zeta(s, 1 - fraction) - zeta(s, 1 - x));
  return parity * std::tgamma(s) * (zeta(s, select(x < 0, fraction, x)) + select(x < 0, negative_terms, 0));
}

// A power series and Legendre's continued fraction, both from their tails. Near x = a, they need O(sqrt(a)) terms.
Term upper_gamma(const Term& a, const Term& x) {
  constexpr double kMostTerms = 1e5;
  const Term needed = select(abs(a) < INFINITY, min(100 + 9 * sqrt(abs(a)), kMostTerms), 0);
  const Term count = needed.cast(DType::I64).largest(), zeros = a.filled({(a + x).shape()}, 0);
  const Terms tails = repeat(count, {zeros, zeros}, [&](const Term& step, const Terms& state) {
    const Term k = a.like(count - step);
    return Terms{1 + state[0] * x / (a + k), k * (k - a) / (x + 2 * k + 1 - a - state[1])};
  });
  const Term factor = exp(a * log(x) - x - log_gamma(a));
  const Term q = select(x < a + 1, 1 - factor * tails[0] / a, factor / (x + 1 - a - tails[1]));
  return select(x == INFINITY, 0, q);
}

// Winitzki's approximation, refined by Newton's method.
Term inverse_erf(const Term& x) {
  constexpr double kA = 0.147;
  constexpr int kSteps = 4;
  const Term logarithm = (-x * x).apply(kLog1pOp), middle = 2 / (pi * kA) + logarithm / 2;
  Term y = sign(x) * sqrt(max(sqrt(middle * middle - logarithm / kA) - middle, 0));
  for (int i = 0; i < kSteps; ++i) y = y - (y.apply(kErfOp) - x) * exp(y * y) * (0.5 / std::numbers::inv_sqrtpi);
  return select(abs(x) == 1, x * INFINITY, y);
}

Term scaled_bessel_i(const Term& x, int order) {
  constexpr int kSeriesUpTo = 20, kSeriesTerms = 36, kAsymptoticTerms = 20;
  Floats series = {1}, asymptotic = {1};
  for (int k = 1; k < kSeriesTerms; ++k) series.push_back(series.back() / (k * (k + order)));
  for (int k = 1; k < kAsymptoticTerms; ++k) {
    asymptotic.push_back(asymptotic.back() * ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k));
  }
  const Term size = abs(x), near = polynomial(x * x / 4, series) * exp(-size);
  const Term far = polynomial(1 / size, asymptotic) / sqrt(2 * pi * size);
  return order == 0 ? select(size <= kSeriesUpTo, near, far) : select(size <= kSeriesUpTo, near * x / 2, far * sign(x));
}

}  // namespace pirogue::tensor
