#include "support/halves.h"

#include <immintrin.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "support/target.h"
#include "support/threads.h"

namespace pirogue {
namespace {

/// Elements that are worth handing to another thread.
constexpr int64_t kGrain = 1 << 15;
constexpr int64_t kF16Lanes = 8;

[[gnu::target_clones("avx512f", "avx2", "default")]] void widen_bf16(const uint16_t* from, int64_t count, float* to) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] = std::bit_cast<float>(uint32_t{from[i]} << 16);
}

[[gnu::target_clones("avx512f", "avx2", "default")]] void narrow_bf16(const float* from, int64_t count, uint16_t* to) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = std::bit_cast<uint32_t>(from[i]);
    const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
    to[i] = (is_nan ? bits | 0x400000 : bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  }
}

/// These two take whole vectors.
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

/// How many of `count` elements the f16 instructions take.
int64_t in_vectors(int64_t count) { return cpu_isa() >= Isa::Avx2 ? count - count % kF16Lanes : 0; }

void narrow(DType dtype, const float* from, int64_t count, uint16_t* to) {
  if (dtype == DType::BF16) return narrow_bf16(from, count, to);
  if (in_vectors(count) > 0) narrow_f16(from, in_vectors(count), to);
  for (int64_t i = in_vectors(count); i < count; ++i) {
    const double value = from[i];
    store_elements(dtype, &value, 1, to + i);
  }
}

/// The f32 copy of each half tensor, and nothing for the others. `facts` then describe the copies.
std::vector<Tensor> make_copies(std::vector<Facts>& facts) {
  std::vector<Tensor> copies(facts.size());
  for (size_t i = 0; i < facts.size(); ++i) {
    Type& type = facts[i].type;
    if (!is_half(type.dtype())) continue;
    type = type.with_dtype(DType::F32);
    copies[i] = Tensor(DType::F32, type.static_shape().value());
  }
  return copies;
}

}  // namespace

void widen_halves_alone(DType dtype, const uint16_t* from, int64_t count, float* to) {
  if (dtype == DType::BF16) return widen_bf16(from, count, to);
  if (in_vectors(count) > 0) widen_f16(from, in_vectors(count), to);
  for (int64_t i = in_vectors(count); i < count; ++i) {
    double value = 0;
    load_elements(dtype, from + i, 1, &value);
    to[i] = static_cast<float>(value);
  }
}

void widen_halves(DType dtype, const void* from, int64_t count, float* to) {
  parallel_for(count, kGrain, [&](int64_t begin, int64_t end) {
    widen_halves_alone(dtype, static_cast<const uint16_t*>(from) + begin, end - begin, to + begin);
  });
}

void narrow_floats(DType dtype, const float* from, int64_t count, void* to) {
  parallel_for(count, kGrain, [&](int64_t begin, int64_t end) {
    narrow(dtype, from + begin, end - begin, static_cast<uint16_t*>(to) + begin);
  });
}

Tensor in_f32(const Tensor& tensor) {
  if (!is_half(tensor.dtype())) return tensor;
  Tensor wide(DType::F32, tensor.shape());
  widen_halves(tensor.dtype(), tensor.data(), tensor.size(), floats_of(wide));
  return wide;
}

Kernel through_f32(Kernel kernel) {
  return [kernel = std::move(kernel)](const Signature& stored) {
    Signature wide = stored;
    const std::vector<Tensor> inputs = make_copies(wide.inputs), outputs = make_copies(wide.outputs);
    Launch launch = kernel(wide);
    if (std::ranges::none_of(inputs, &Tensor::has_data)) return launch;
    for (const auto& copies : {inputs, outputs}) {
      for (const Tensor& copy : copies) launch.held_bytes += copy.byte_size();
    }
    launch.run = [=, run = std::move(launch.run)](const Call& call) {
      std::vector<const void*> from(call.inputs.begin(), call.inputs.end());
      std::vector<void*> to(call.outputs.begin(), call.outputs.end());
      for (size_t i = 0; i < from.size(); ++i) {
        if (!inputs[i].has_data()) continue;
        widen_halves(stored.input_dtype(i), std::exchange(from[i], inputs[i].data()), inputs[i].size(),
                     floats_of(inputs[i]));
      }
      for (size_t i = 0; i < to.size(); ++i) to[i] = outputs[i].has_data() ? outputs[i].data() : to[i];
      run({from, to, call.scratch});
      for (size_t i = 0; i < to.size(); ++i) {
        if (outputs[i].has_data()) {
          narrow_floats(stored.output_dtype(i), floats_of(outputs[i]), outputs[i].size(), call.outputs[i]);
        }
      }
    };
    return launch;
  };
}

}  // namespace pirogue
