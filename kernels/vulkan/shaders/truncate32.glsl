// The low 32 bits of a saturating conversion to i64. NaN gives 0.
int truncated(float x) {
  if (abs(x) < 2147483648.0) return int(x);
  int bits = floatBitsToInt(x), shift = (bits >> 23 & 0xff) - 150;
  if (shift >= 40) return x > 0.0 ? -1 : 0;
  int size = shift < 32 ? (bits & 0x7fffff | 0x800000) << shift : 0;
  return x < 0.0 ? -size : size;
}
#define TRUNCATE(x) truncated(x)

