#include "support/halves.h"

#ifdef __x86_64__
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <utility>

#include "support/host_cpu.h"
#include "support/target.h"
#include "support/threads.h"

namespace pirogue {
namespace {

/// Elements that are worth handing to another thread.
constexpr int64_t kGrain = 1 << 15;

PIROGUE_X86_CLONES("avx512f", "avx2")
void widen_bf16(const uint16_t* from, int64_t count, float* to) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] = std::bit_cast<float>(uint32_t{from[i]} << 16);
}

PIROGUE_X86_CLONES("avx512f", "avx2")
void narrow_bf16(const float* from, int64_t count, uint16_t* to) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = std::bit_cast<uint32_t>(from[i]);
    const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
    to[i] = (is_nan ? bits | 0x400000 : bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  }
}

// These two take whole vectors.
#ifdef __x86_64__

constexpr int64_t kF16Lanes = 8;

[[gnu::target("avx2,f16c")]] void widen_f16(const uint16_t* from, int64_t count, float* to) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; i += kF16Lanes) {
    _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i))));
  }
}

[[gnu::target("avx2,f16c")]] void narrow_f16(const float* from, int64_t count, uint16_t* to) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; i += kF16Lanes) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i),
                     _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
  }
}

#else

constexpr int64_t kF16Lanes = 4;

void widen_f16(const uint16_t* from, int64_t count, float* to) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; i += kF16Lanes) {
    vst1q_f32(to + i, vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from + i))));
  }
}

void narrow_f16(const float* from, int64_t count, uint16_t* to) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; i += kF16Lanes) {
    vst1_u16(to + i, vreinterpret_u16_f16(vcvt_f16_f32(vld1q_f32(from + i))));
  }
}

#endif

/// How many of `count` elements the f16 instructions take.
int64_t in_vectors(int64_t count) { return host_target().converts_f16 ? count - count % kF16Lanes : 0; }

void narrow(DType dtype, const float* from, int64_t count, uint16_t* to) {
  if (dtype == DType::BF16) return narrow_bf16(from, count, to);
  if (in_vectors(count) > 0) narrow_f16(from, in_vectors(count), to);
  for (int64_t i = in_vectors(count); i < count; ++i) {
    const double value = from[i];
    store_elements(dtype, &value, 1, to + i);
  }
}

void widen(DType dtype, const uint16_t* from, int64_t count, float* to) {
  if (dtype == DType::BF16) return widen_bf16(from, count, to);
  if (in_vectors(count) > 0) widen_f16(from, in_vectors(count), to);
  for (int64_t i = in_vectors(count); i < count; ++i) {
    double value = 0;
    load_elements(dtype, from + i, 1, &value);
    to[i] = static_cast<float>(value);
  }
}

}  // namespace

void copy_to_floats(DType dtype, const void* from, int64_t first, int64_t count, float* to) {
  if (is_half(dtype)) return widen(dtype, static_cast<const uint16_t*>(from) + first, count, to);
  std::copy_n(static_cast<const float*>(from) + first, count, to);
}

void copy_from_floats(const float* from, int64_t count, DType dtype, void* to, int64_t first) {
  if (is_half(dtype)) return narrow(dtype, from, count, static_cast<uint16_t*>(to) + first);
  std::copy_n(from, count, static_cast<float*>(to) + first);
}

void widen_halves(DType dtype, const void* from, int64_t count, float* to) {
  parallel_for(count, kGrain,
               [&](int64_t begin, int64_t end) { copy_to_floats(dtype, from, begin, end - begin, to + begin); });
}

void narrow_floats(DType dtype, const float* from, int64_t count, void* to) {
  parallel_for(count, kGrain,
               [&](int64_t begin, int64_t end) { copy_from_floats(from + begin, end - begin, dtype, to, begin); });
}

DType narrowest_exact_dtype(const Tensor& tensor) {
  constexpr int64_t kBlock = 1024;
  const auto is_exact_in = [&](DType dtype) {
    std::atomic<bool> is_exact = true;
    parallel_for(tensor.size(), kGrain, [&](int64_t begin, int64_t end) {
      std::array<uint16_t, kBlock> halves;
      std::array<float, kBlock> again;
      for (; begin < end && is_exact; begin += kBlock) {
        const int64_t count = std::min(kBlock, end - begin);
        narrow(dtype, floats_of(tensor) + begin, count, halves.data());
        widen(dtype, halves.data(), count, again.data());
        if (std::memcmp(again.data(), tensor.data() + begin * sizeof(float), count * sizeof(float)) != 0) {
          is_exact = false;
        }
      }
    });
    return is_exact.load();
  };
  if (tensor.dtype() != DType::F32) return tensor.dtype();
  if (is_exact_in(DType::BF16)) return DType::BF16;
  return is_exact_in(DType::F16) ? DType::F16 : DType::F32;
}

Tensor in_f32(const Tensor& tensor) {
  if (!is_half(tensor.dtype())) return tensor;
  Tensor wide(DType::F32, tensor.shape());
  widen_halves(tensor.dtype(), tensor.data(), tensor.size(), floats_of(wide));
  return wide;
}

}  // namespace pirogue
