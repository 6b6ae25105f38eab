// Division, and the libm functions that `expr` calls. GLSL's own are inaccurate, and undefined for many arguments.

const float PI = 3.14159265358979;

bool has_sign(float x) { return floatBitsToInt(x) < 0; }
float with_sign(float size, bool is_negative) {
  return uintBitsToFloat(floatBitsToUint(size) | (is_negative ? 0x80000000u : 0u));
}
float not_a_number() { return uintBitsToFloat(0x7fc00000u); }
float infinity() { return uintBitsToFloat(0x7f800000u); }
uint mantissa_of(float x) { return floatBitsToUint(x) & 0x7fffffu | 0x800000u; }
int exponent_of(float x) { return floatBitsToInt(x) >> 23 & 0xff; }

// 32 bits of 2 / pi, from bit `first` on. Bit 32 is the first after the point.
uint bits_of_two_over_pi(int first) {
  const uint words[8] = {0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu};
  int word = first >> 5, shift = first & 31;
  return words[word] << shift | words[word + 1] >> 1 >> (31 - shift);
}

// sin(size + turns * pi / 2), with Payne-Hanek range reduction, which is exact at any magnitude.
float sine(float size, uint turns) {
  if (exponent_of(size) == 0xff) return not_a_number();
  float r = size;
  if (size > 0.75) {
    int first = exponent_of(size) - 120;
    uint m = mantissa_of(size), high, low, rest, ignored, carry;
    umulExtended(m, bits_of_two_over_pi(first + 32), high, low);
    umulExtended(m, bits_of_two_over_pi(first + 64), rest, ignored);
    low = uaddCarry(low, rest, carry);
    high += m * bits_of_two_over_pi(first) + carry + (low >> 31);
    uint whole = (high + 0x20000000u) >> 30;
    turns += whole;
    precise float fraction = float(int(high - (whole << 30))) + float(int(low)) / 4294967296.0;
    r = fraction * (PI / 2147483648.0);
  }
  float q = r * r;
  float odd = r + r * q * (-1.0 / 6 + q * (1.0 / 120 + q * (-1.0 / 5040 + q / 362880)));
  float even = 1.0 + q * (-0.5 + q * (1.0 / 24 + q * (-1.0 / 720 + q * (1.0 / 40320 - q / 3628800))));
  float y = (turns & 1u) == 0u ? odd : even;
  return (turns & 2u) == 0u ? y : -y;
}

float sinf(float x) { return x == 0.0 ? x : sine(abs(x), has_sign(x) ? 2u : 0u); }
float cosf(float x) { return sine(abs(x), 1u); }

float atan2f(float y, float x) {
  if (isnan(x) || isnan(y)) return not_a_number();
  float small = min(abs(x), abs(y)), large = max(abs(x), abs(y));
  // Division is accurate only for divisors up to 2^126.
  float scale = large > 1e30 ? 0.0625 : 1.0;
  precise float t = small == 0.0 ? 0.0 : small == large ? 1.0 : (small * scale) / (large * scale);
  bool is_far = t > 0.41421356;
  if (is_far) t = (t - 1.0) / (t + 1.0);
  float series = 0.0;
  [[unroll]] for (int n = 17; n > 0; n -= 2) series = 1.0 / float(n) - t * t * series;
  float angle = t * series + (is_far ? PI / 4 : 0.0);
  if (abs(y) > abs(x)) angle = PI / 2 - angle;
  return with_sign(has_sign(x) ? PI - angle : angle, has_sign(y));
}

float powf(float x, float y) {
  if (x == 1.0 || y == 0.0) return 1.0;
  if (isnan(x) || isnan(y)) return not_a_number();
  float base = abs(x), size = 1.0;
  bool is_whole = floor(y) == y, is_odd = is_whole && abs(y) < 16777216.0 && (int(y) & 1) != 0;
  if (base == 0.0 || isinf(base) || isinf(y)) {
    size = base == 1.0 ? 1.0 : (base > 1.0) == (y > 0.0) ? infinity() : 0.0;
  } else if (x < 0.0 && !is_whole) {
    return not_a_number();
  } else if (is_whole && abs(y) <= 16.0) {
    // Repeated squaring keeps small powers of integers exact.
    for (int n = int(abs(y)); n > 0; n >>= 1, base *= base) size *= (n & 1) != 0 ? base : 1.0;
    if (y < 0.0) size = 1.0 / size;
  } else if (base != 1.0) {
    size = exp2(y * log2(base));
  }
  return with_sign(size, is_odd && has_sign(x));
}

// Long division, which is exact.
float fmodf(float x, float y) {
  if (exponent_of(x) == 0xff || isnan(y) || exponent_of(y) == 0) return not_a_number();
  if (abs(x) < abs(y)) return x;
  uint rest = mantissa_of(x), divisor = mantissa_of(y);
  for (int n = exponent_of(x) - exponent_of(y); n > 0; --n) rest = (rest >= divisor ? rest - divisor : rest) << 1;
  if (rest >= divisor) rest -= divisor;
  precise float size = float(rest) / 8388608.0 * intBitsToFloat(exponent_of(y) << 23);
  return with_sign(size, has_sign(x));
}


// Correctly rounded, since a floor may follow. A device's division may be 2.5 ULP off, and give 41 / 41 < 1.
float divide(float x, float y) {
  uint shift = uint(mantissa_of(x) < mantissa_of(y));
  int above = int(mantissa_of(x) << shift), below = int(mantissa_of(y));
  int exponent = exponent_of(x) - exponent_of(y) + 127 - int(shift);
  ivec3 each = ivec3(exponent_of(x), exponent_of(y), exponent);
  if (clamp(each, 1, 254) != each) return x / y;
  float reciprocal = 1.0 / float(below);
  int quotient = int(float(above) * reciprocal * 8388608.0);
  // The remainder is small, so the bits that overflow cancel.
  quotient += int(round(float((above << 23) - quotient * below) * reciprocal));
  int twice_rest = 2 * ((above << 23) - quotient * below);
  quotient += int(twice_rest > below) - int(twice_rest < -below);
  return with_sign(intBitsToFloat(((exponent - 1) << 23) + quotient), has_sign(x) != has_sign(y));
}
