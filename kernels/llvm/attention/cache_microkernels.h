#pragma once

#include "kernels/llvm/attention/heads.h"

/// The two GEMVs of one query, on rows of a cache as they lie. Each is compiled for one dtype, width and stride.
namespace pirogue::jit {

struct CacheBuffers {
  const float* vector;
  const std::byte* rows;
  float* result;
};

struct CacheSizes {
  int64_t count;
  /// The elements from the end of these rows to those that are read next, which are prefetched.
  int64_t gap;
};

/// result[i] = rows[i] · vector.
Microkernel scores_microkernel(const CacheRows& keys);
/// result = Σ vector[i] * rows[i].
Microkernel weighted_sum_microkernel(const CacheRows& values);

}  // namespace pirogue::jit
