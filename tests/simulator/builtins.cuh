// NVRTC's built-ins, for the host compiler. It precedes every kernel, so it is kept quick to compile.

#include "tests/simulator/kernel_interface.h"
#include "tests/simulator/rounding.h"

namespace simulator = pirogue::simulator;
using simulator::narrow_bf16, simulator::narrow_f16, simulator::widen_f16;
using size_t = unsigned long;

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)
// Blocks run one after another, so they can share their variables.
#define __shared__ static

#define threadIdx (simulator::simulated_position.thread)
#define blockIdx (simulator::simulated_position.block)
#define blockDim (simulator::simulated_position.block_size)
#define gridDim (simulator::simulated_position.grid_size)

inline void __syncthreads(int line = __builtin_LINE()) { simulator::simulated_barrier(false, line); }
inline int __syncthreads_or(int predicate, int line = __builtin_LINE()) {
  return simulator::simulated_barrier(predicate != 0, line);
}
inline void __threadfence() {}
inline void cudaGraphSetConditional(unsigned long long handle, unsigned value) {
  simulator::simulated_set_condition(handle, value);
}

extern "C" void* memcpy(void* to, const void* from, size_t bytes) noexcept;
inline unsigned __float_as_uint(float value) { return simulator::bits_of(value); }
inline float __uint_as_float(unsigned bits) { return simulator::float_of(bits); }

// Overloads rather than templates, so that a type which CUDA lacks does not compile here either.
#define SHUFFLE(T)                                                                  \
  inline T __shfl_xor_sync(unsigned mask, T value, int lane_mask, int width = 32) { \
    unsigned long bits = 0;                                                         \
    memcpy(&bits, &value, sizeof value);                                            \
    bits = simulator::simulated_shuffle(mask, bits, lane_mask, width);              \
    memcpy(&value, &bits, sizeof value);                                            \
    return value;                                                                   \
  }
// clang-format off
SHUFFLE(int) SHUFFLE(unsigned) SHUFFLE(long) SHUFFLE(unsigned long) SHUFFLE(long long) SHUFFLE(unsigned long long)
SHUFFLE(float) SHUFFLE(double)
#undef SHUFFLE

// Threads yield only at barriers and shuffles, so plain code is atomic.
#define ATOMIC(T, name, result, ...)       \
  inline T name(T* address, __VA_ARGS__) { \
    const T old = *address;                \
    *address = result;                     \
    return old;                            \
  }
#define ADD(T) ATOMIC(T, atomicAdd, old + value, T value)
#define MAX(T) ATOMIC(T, atomicMax, old > value ? old : value, T value)
#define EXCHANGE(T) ATOMIC(T, atomicExch, value, T value)
#define SWAP(T) ATOMIC(T, atomicCAS, old == expected ? value : old, T expected, T value)
ADD(int) ADD(unsigned) ADD(unsigned long long) ADD(float) ADD(double)
MAX(int) MAX(unsigned) MAX(unsigned long long) MAX(long long)
EXCHANGE(int) EXCHANGE(unsigned) EXCHANGE(unsigned long long) EXCHANGE(float)
SWAP(int) SWAP(unsigned) SWAP(unsigned long long) SWAP(unsigned short)
ATOMIC(unsigned, atomicInc, old >= limit ? 0 : old + 1, unsigned limit)
#undef ADD
#undef MAX
#undef EXCHANGE
#undef SWAP
#undef ATOMIC

#define UNARY(name)                         \
  extern "C" double name(double) noexcept;  \
  extern "C" float name##f(float) noexcept; \
  inline float name(float x) { return name##f(x); }
#define BINARY(name)                               \
  extern "C" double name(double, double) noexcept; \
  extern "C" float name##f(float, float) noexcept; \
  inline float name(float x, float y) { return name##f(x, y); }
#define TEST(name)                                          \
  inline bool name(float x) { return __builtin_##name(x); } \
  inline bool name(double x) { return __builtin_##name(x); }
UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p) UNARY(sqrt) UNARY(cbrt) UNARY(sin)
UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(erf) UNARY(erfc) UNARY(lgamma) UNARY(tgamma)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh) UNARY(fabs) UNARY(floor) UNARY(ceil)
UNARY(trunc) UNARY(round) UNARY(rint) UNARY(nearbyint)
BINARY(pow) BINARY(atan2) BINARY(hypot) BINARY(fmod) BINARY(remainder) BINARY(fmin) BINARY(fmax) BINARY(copysign)
BINARY(nextafter)
TEST(isnan) TEST(isinf) TEST(isfinite) TEST(signbit)
#undef UNARY
#undef BINARY
#undef TEST
extern "C" double fma(double, double, double) noexcept;
// clang-format on
extern "C" float fmaf(float, float, float) noexcept;
inline float fma(float x, float y, float z) { return fmaf(x, y, z); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float rsqrt(float x) { return rsqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }

// What -fsanitize=alignment calls, in place of the sanitiser's library.
extern "C" void __ubsan_handle_type_mismatch_v1_abort(void*, void*) { simulator::simulated_misaligned_access(); }

template <class Argument, void (*kernel)(Argument)>
void simulated_run(const void* argument) {
  kernel(*static_cast<const Argument*>(argument));
}

template <auto kernel, class Argument>
constexpr simulator::Entry simulated_entry(void (*)(Argument), unsigned max_threads) {
  static_assert(sizeof(Argument) <= 32764, "a kernel's parameters are too large");
  return {simulated_run<Argument, kernel>, sizeof(Argument), max_threads};
}

#define SIMULATED_ENTRY(name, max_threads)                                        \
  extern "C" [[gnu::visibility("default")]] const simulator::Entry entry_##name = \
      simulated_entry<name>(name, max_threads);
