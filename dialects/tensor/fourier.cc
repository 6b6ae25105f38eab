#include "dialects/tensor/fourier.h"

#include <numbers>

#include "dialects/tensor/flow.h"

namespace pirogue::tensor {
namespace {

/// Up to here, one matmul is about as fast as Bluestein's three transforms, and its matrix is small.
constexpr int64_t kLongestDirect = 1024;

/// exp(-2 pi i * phases / period), or its conjugate.
Complex roots_of_unity(const Term& phases, const Term& period, bool is_inverse) {
  const Term turns = (phases % period).cast(DType::F64) / period.cast(DType::F64);
  return Complex::unit(turns * ((is_inverse ? 2 : -2) * std::numbers::pi));
}

/// The leading `rows` and `columns` of the DFT matrix for `length`.
Complex dft_matrix(const Term& rows, const Term& columns, const Term& length, bool is_inverse) {
  const Term phases = length.iota(rows).unsqueeze({1}) * length.iota(columns) % length;
  return roots_of_unity(length.iota(length), length, is_inverse).map([&](const Term& all) { return all.take(phases); });
}

Complex direct(const Complex& x, const Term& length, const Term& bins, bool is_inverse) {
  const Complex matrix = dft_matrix(x.real.size(-1), bins, length, is_inverse);
  const Complex y = matrix.map([&](const Term& part) { return matmul(x.real, part); });
  if (x.imag.is_number()) return y;
  return {y.real - matmul(x.imag, matrix.imag), y.imag + matmul(x.imag, matrix.real)};
}

/// Cooley and Tukey's step for rows of length `radix` squared.
Complex four_step(const Complex& x, const Term& radix, bool is_inverse) {
  const auto square = [&](const Term& part) { return part.reshape({part.size(0), radix, radix}); };
  const auto transposed = [](const Term& part) { return part.transpose({0, 2, 1}); };
  const Complex columns = direct(x.map(square).map(transposed), radix, radix, is_inverse);
  const Complex twiddled = columns * dft_matrix(radix, radix, radix * radix, is_inverse);
  const Complex rows = direct(twiddled.map(transposed), radix, radix, is_inverse);
  return rows.map([&](const Term& part) { return transposed(part).flatten(1); });
}

/// Any length, as a circular convolution with a chirp, over a length that is a square.
Complex bluestein(const Complex& x, const Term& length, const Term& bins, bool is_inverse) {
  const Term radix = length.like(sqrt((2 * length).cast(DType::F64))) + 1, padded = radix * radix;
  const auto chirp = [&](const Term& steps) { return roots_of_unity(steps * steps, 2 * length, is_inverse); };
  const Complex first = chirp(x.real.places(-1));
  const Complex signal = (x.imag.is_number() ? first * x.real : first * x).map([&](const Term& part) {
    const Term rows = part.unsqueeze({0}).flatten(0, -2);
    return concat({rows, rows.filled({rows.size(0), padded - rows.size(1)}, 0)}, 1);
  });
  const Term steps = length.iota(padded).unsqueeze({0});
  const Complex filter = four_step(chirp(min(steps, padded - steps)).conjugate(), radix, false);
  const Complex convolved = four_step(four_step(signal, radix, false) * filter, radix, true).map([&](const Term& part) {
    return part.slice(1, 0, bins).reshape({x.real.shape(0, x.real.rank() - 1), bins}) / part.like(padded);
  });
  return convolved * chirp(length.iota(bins));
}

Complex along_last_axis(const Complex& x, const Term& length, const Term& bins, bool is_inverse) {
  if (const auto known = known_elements(length)) {
    return (known->front() <= kLongestDirect ? direct : bluestein)(x, length, bins, is_inverse);
  }
  const auto parts = [](const Complex& y) { return Terms{y.real, y.imag}; };
  const Terms y = cond(
      length <= kLongestDirect, [&] { return parts(direct(x, length, bins, is_inverse)); },
      [&] { return parts(bluestein(x, length, bins, is_inverse)); });
  return Complex{y[0], y[1]}.map(
      [&](const Term& part) { return part.reshape({x.real.shape(0, x.real.rank() - 1), bins}); });
}

}  // namespace

Complex dft(const Complex& x, int64_t axis, const Term& length, const Term& bins, bool is_inverse) {
  const Complex used = x.map([&](const Term& part) {
    return part.is_number() ? part : part.cast(DType::F64).move_axis(axis, -1).slice(-1, 0, length);
  });
  return along_last_axis(used, length, bins, is_inverse).map([&](const Term& y) { return y.move_axis(-1, axis); });
}

// Each bin also counts for its conjugate, except DC and Nyquist.
Term hermitian_dft(const Complex& half, int64_t axis, const Term& length, bool is_inverse) {
  const Complex doubled = half.map([&](const Term& part) {
    if (part.is_number()) return part;
    const Term used = part.cast(DType::F64).move_axis(axis, -1).slice(-1, 0, length / 2 + 1), bins = used.places(-1);
    return select((bins == 0) | (2 * bins == length), used, 2 * used);
  });
  return along_last_axis(doubled, length, length, is_inverse).real.move_axis(-1, axis);
}

}  // namespace pirogue::tensor
