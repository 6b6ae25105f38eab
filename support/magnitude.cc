#include "support/magnitude.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>

#include "support/host_cpu.h"
#include "support/threads.h"

namespace pirogue {
namespace {

// Without its sign, a float's bits order as its magnitude does, with infinity and then NaN above the rest.
PIROGUE_X86_CLONES("avx512f", "avx2")
int32_t largest_bits(const float* elements, int64_t count) {
  int32_t most = 0;
#pragma omp simd reduction(max : most)
  for (int64_t i = 0; i < count; ++i) most = std::max(most, std::bit_cast<int32_t>(elements[i]) & INT32_MAX);
  return most;
}

PIROGUE_X86_CLONES("avx2")
int16_t largest_half_bits(const int16_t* elements, int64_t count) {
  int16_t most = 0;
#pragma omp simd reduction(max : most)
  for (int64_t i = 0; i < count; ++i) most = std::max(most, static_cast<int16_t>(elements[i] & INT16_MAX));
  return most;
}

PIROGUE_X86_CLONES("avx2")
uint32_t add_bytes(const uint8_t* bytes, int64_t count) {
  uint32_t sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < count; ++i) sum += bytes[i];
  return sum;
}

}  // namespace

float largest_magnitude(const float* elements, int64_t count) {
  return std::bit_cast<float>(largest_bits(elements, count));
}

double largest_magnitude(const double* elements, int64_t count) {
  int64_t most = 0;
  for (int64_t i = 0; i < count; ++i) most = std::max(most, std::bit_cast<int64_t>(elements[i]) & INT64_MAX);
  return std::bit_cast<double>(most);
}

bool are_all_finite(DType dtype, const void* elements, int64_t count) {
  constexpr int64_t kGrain = 1 << 16;
  const int16_t half_infinity = dtype == DType::F16 ? 0x7c00 : 0x7f80;
  std::atomic<bool> are_finite = true;
  parallel_for(count, kGrain, [&](int64_t begin, int64_t end) {
    if (is_half(dtype) ? largest_half_bits(static_cast<const int16_t*>(elements) + begin, end - begin) >= half_infinity
                       : !std::isfinite(largest_magnitude(static_cast<const float*>(elements) + begin, end - begin))) {
      are_finite = false;
    }
  });
  return are_finite;
}

uint32_t sum_of_bytes(const uint8_t* bytes, int64_t count) { return add_bytes(bytes, count); }

void add_in_place(float* elements, const float* others, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) elements[i] += others[i];
}

void multiply_in_place(float* elements, int64_t count, float factor) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) elements[i] *= factor;
}

}  // namespace pirogue
