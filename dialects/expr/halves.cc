#include "dialects/expr/halves.h"

namespace pirogue::expr {
namespace {

using enum DType;

constexpr double kInfinityBits = 0x7f800000;
/// What f32's exponent bias exceeds f16's by.
constexpr int kBiasGap = 127 - 15;

/// Drops the low `count` bits, rounding to nearest even.
Scalar shift_rounding(Scalar bits, int count) {
  return (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) >> count;
}

Scalar widen(Scalar x) {
  const Scalar bits = x.bitcast(U16).cast(U32);
  if (x.dtype() == BF16) return (bits << 16).bitcast(F32);
  const Scalar size = bits & 0x7fff, moved = size << 13;
  const Scalar denormal = (size.bitcast(I32).cast(F32) * 0x1p-24).bitcast(U32);
  const Scalar magnitude =
      select(size < 0x400, denormal, select(size < 0x7c00, moved + (kBiasGap << 23), moved | kInfinityBits));
  return (magnitude | ((bits & 0x8000) << 16)).bitcast(F32);
}

Scalar bf16_bits(Scalar x) {
  const Scalar bits = x.bitcast(U32);
  return select(is_nan(x), (bits >> 16) | 0x40, shift_rounding(bits, 16));
}

Scalar f16_bits(Scalar x) {
  const Scalar size = abs(x), half = x.constant(0.5);
  // Beside 0.5, the last bit of an f32 is worth that of a denormal f16, so the sum does the rounding.
  const Scalar denormal = (size + half).bitcast(U32) - half.bitcast(U32);
  const Scalar normal = at_most(shift_rounding(size.bitcast(U32) - (kBiasGap << 23), 13), 0x7c00);
  return select(is_nan(x), 0x7e00, select(size < 0x1p-14, denormal, normal)) | ((x.bitcast(U32) >> 16) & 0x8000);
}

/// An f32 whose last bit is set if any of `x` was lost, so that rounding it again is like rounding `x` once.
Scalar round_to_odd(Scalar x) {
  const Scalar nearest = x.cast(F32), back = nearest.cast(F64);
  return ((nearest.bitcast(U32) - (abs(back) > abs(x)).cast(U32)) | (back != x).cast(U32)).bitcast(F32);
}

Scalar narrow(Scalar x, DType to) {
  const bool fits_f32 = x.dtype() == F32 || size_of(x.dtype()) < size_of(F32);
  const Scalar wide = fits_f32 ? x.cast(F32) : round_to_odd(x.cast(F64));
  return (to == BF16 ? bf16_bits(wide) : f16_bits(wide)).cast(U16).bitcast(to);
}

}  // namespace

Scalar convert_half(Scalar x, DType to) {
  const Scalar wide = is_half(x.dtype()) ? widen(x) : x;
  return is_half(to) ? narrow(wide, to) : wide.cast(to);
}

}  // namespace pirogue::expr
