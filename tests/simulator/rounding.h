#pragma once

/// Conversions between f32 and the narrower types. Kernels include this too, so it includes nothing.
namespace pirogue::simulator {

inline unsigned bits_of(float value) { return __builtin_bit_cast(unsigned, value); }
inline float float_of(unsigned bits) { return __builtin_bit_cast(float, bits); }

/// Drops the low bits, rounding to nearest even.
inline unsigned shift_rounding(unsigned bits, int dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

inline float widen_bf16(unsigned short half) { return float_of(unsigned{half} << 16); }

inline unsigned short narrow_bf16(float value) {
  return __builtin_isnan(value) ? 0x7fff : shift_rounding(bits_of(value), 16);
}

inline float widen_f16(unsigned short half) {
  const unsigned sign = (half & 0x8000U) << 16, rest = (half & 0x7fffU) << 13;
  // The product corrects the exponent's bias, and normalises a subnormal.
  return float_of(sign | (rest >= 0x7c00U << 13 ? rest | 0x7f800000U : bits_of(float_of(rest) * 0x1p112F)));
}

inline unsigned short narrow_f16(float value) {
  if (__builtin_isnan(value)) return 0x7fff;
  const unsigned sign = bits_of(value) >> 16 & 0x8000U;
  const float size = __builtin_fabsf(value);
  if (size >= 0x1p16F) return sign | 0x7c00U;
  // Floats in [0.5, 1) have the spacing of f16's subnormals, so the addition does the rounding.
  if (size < 0x1p-14F) return sign | (bits_of(size + 0.5F) - bits_of(0.5F));
  return sign | shift_rounding(bits_of(size) - (112U << 23), 13);
}

inline float round_to_tf32(float value) {
  return __builtin_isnan(value) ? value : float_of(shift_rounding(bits_of(value), 13) << 13);
}

}  // namespace pirogue::simulator
