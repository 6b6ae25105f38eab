#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <string>

#include "dialects/attributes.h"

namespace pirogue::reference {

/// True if `x` replaces the running maximum. NaN always does.
template <class T>
bool is_higher(T x, T highest) {
  return x > highest || std::isnan(x);
}

/// A reduction's identity and binary op. Integers wrap, and NaN propagates.
template <class Wide>
struct Combiner {
  Wide start;
  Wide (*combine)(Wide total, Wide x);
};

template <class Wide>
Combiner<Wide> combiner(Reduction kind) {
  using Limits = std::numeric_limits<Wide>;
  using Wrapping = std::conditional_t<Limits::is_integer, uint64_t, Wide>;
  constexpr Wide kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  constexpr Wide kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::min();
  using enum Reduction;
  if (kind == Min) return {kHighest, [](Wide total, Wide x) { return x < total || std::isnan(x) ? x : total; }};
  if (kind == Max) return {kLowest, [](Wide total, Wide x) { return is_higher(x, total) ? x : total; }};
  if (kind == Prod) return {1, [](Wide total, Wide x) { return static_cast<Wide>(Wrapping(total) * Wrapping(x)); }};
  return {0, [](Wide total, Wide x) { return static_cast<Wide>(Wrapping(total) + Wrapping(x)); }};
}

}  // namespace pirogue::reference
