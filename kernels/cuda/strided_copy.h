#pragma once

#include "kernels/cuda/queue.h"
#include "kernels/fused/strided_moves.h"

namespace pirogue::cuda {

using fused::Strided;

/// The widest access, in bytes, for runs of `run_bytes` that start at multiples of `alignment`.
size_t widest_access(uint64_t run_bytes, uint64_t alignment = 0);

void copy_strided(Stream& stream, size_t element_size, const Shape& shape, const Strided& from, const Strided& to);

inline const void* advanced(const void* address, int64_t elements, size_t element_size) {
  return static_cast<const std::byte*>(address) + elements * static_cast<int64_t>(element_size);
}

}  // namespace pirogue::cuda
