// Helpers for all kernels.

#ifdef __CUDACC__
FUNCTION float widen_f16(uint16_t bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

FUNCTION uint16_t narrow_f16(float x) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

FUNCTION uint16_t narrow_bf16(float x) {
#if __CUDA_ARCH__ >= 800
  uint16_t bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
#else
  const uint32_t bits = __float_as_uint(x);
  return (x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}
#endif

FUNCTION float widen_bf16(uint16_t bits) { return __uint_as_float(uint32_t(bits) << 16); }

/// Distinct types for f16 and bf16, so that templates can overload on them. `widen` converts back to float.
struct f16 {
  uint16_t bits;
  f16() = default;
  FUNCTION f16(float x) : bits(narrow_f16(x)) {}
};
struct bf16 {
  uint16_t bits;
  bf16() = default;
  FUNCTION bf16(float x) : bits(narrow_bf16(x)) {}
};
template <class T>
FUNCTION T widen(T x) {
  return x;
}
FUNCTION float widen(f16 x) { return widen_f16(x.bits); }
FUNCTION float widen(bf16 x) { return widen_bf16(x.bits); }
template <class T>
using Wide = decltype(widen(T()));

/// The elements of one vectorised load or store.
template <class T, int kLanes>
struct alignas(sizeof(T) * kLanes) Pack {
  T lanes[kLanes];
};

template <int kLanes, class T>
FUNCTION op::Vector<T, kLanes> load_vector(const T* from) {
  const Pack<T, kLanes> pack = *reinterpret_cast<const Pack<T, kLanes>*>(from);
  return op::bit_cast<op::Vector<T, kLanes>>(pack);
}

template <class T, int kLanes>
FUNCTION void store_vector(T* to, op::Vector<T, kLanes> vector) {
  *reinterpret_cast<Pack<T, kLanes>*>(to) = op::bit_cast<Pack<T, kLanes>>(vector);
}

FUNCTION int64_t thread_index() { return int64_t(blockIdx.x) * kBlockThreads + threadIdx.x; }

/// Returns `index % size`, and divides `index` by `size`.
FUNCTION int64_t take_coord(int64_t& index, int64_t size) {
  const int64_t rest = uint64_t(index) / uint64_t(size), coord = index - rest * size;
  index = rest;
  return coord;
}
