#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "dialects/attributes.h"

namespace pirogue {

/// True if `x` replaces the running maximum. NaN always does.
template <class T>
bool is_higher(T x, T highest) {
  return x > highest || std::isnan(x);
}

/// Gives `body(identity, combine)` for a kind of reduction, so that `combine(total, x)` can be inlined. Integers wrap,
/// and NaN propagates.
template <class T, class Body>
auto with_combiner(Reduction kind, const Body& body) {
  using Limits = std::numeric_limits<T>;
  using Wrapping = std::conditional_t<Limits::is_integer, uint64_t, T>;
  constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  constexpr T kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::min();
  using enum Reduction;
  if (kind == Set) return body(T{0}, [](T /*total*/, T x) { return x; });
  if (kind == Min) return body(kHighest, [](T total, T x) { return x < total || std::isnan(x) ? x : total; });
  if (kind == Max) return body(kLowest, [](T total, T x) { return is_higher(x, total) ? x : total; });
  if (kind == Prod) return body(T{1}, [](T total, T x) { return static_cast<T>(Wrapping(total) * Wrapping(x)); });
  return body(T{0}, [](T total, T x) { return static_cast<T>(Wrapping(total) + Wrapping(x)); });
}

/// The same two, as values.
template <class T>
struct Combiner {
  T start;
  T (*combine)(T total, T x);
};

template <class T>
Combiner<T> combiner(Reduction kind) {
  return with_combiner<T>(kind, [](T identity, auto combine) { return Combiner<T>{identity, combine}; });
}

/// Whether a scatter of `count` indices accumulates in f64, and does not round after each update, which would drift.
inline bool scatter_sums_in_f64(Reduction kind, DType dtype, int64_t count) {
  constexpr int64_t kMaxRoundedUpdates = 256;
  return is_float(dtype) && kind == Reduction::Sum && count > kMaxRoundedUpdates;
}

}  // namespace pirogue
