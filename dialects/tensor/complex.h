#pragma once

#include "dialects/tensor/elementary.h"

namespace pirogue::tensor {

/// A complex tensor, by its parts. As one tensor it has pairs, on a last axis of size 2.
struct Complex {
  Term real, imag;

  static Complex of_pairs(const Term& pairs) { return {pairs.at(0, -1), pairs.at(1, -1)}; }
  /// exp(i * angle).
  static Complex unit(const Term& angle) { return {cos(angle), sin(angle)}; }

  Term pairs() const { return concat({real.unsqueeze({-1}), imag.unsqueeze({-1})}, -1); }
  Complex map(const std::function<Term(const Term&)>& linear) const { return {linear(real), linear(imag)}; }
  Complex cast(DType dtype) const { return {real.cast(dtype), imag.cast(dtype)}; }
  Complex conjugate() const { return {real, -imag}; }
  Term squared_norm() const { return real * real + imag * imag; }
  Term angle() const { return imag.apply(kAtan2Op, {real}); }
};

inline Complex operator*(const Complex& a, const Complex& b) {
  return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
}
inline Complex operator*(const Complex& a, const Term& b) { return {a.real * b, a.imag * b}; }

}  // namespace pirogue::tensor
