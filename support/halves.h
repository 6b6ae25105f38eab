#pragma once

#include "support/tensor.h"

/// For kernels that compute in f32 on tensors of a half type.
namespace pirogue {

/// These two share a long array among the threads. Narrowing rounds to nearest even.
void widen_halves(DType dtype, const void* from, int64_t count, float* to);
void narrow_floats(DType dtype, const float* from, int64_t count, void* to);

/// These two stay on this thread, and take f32 too. `first` is an index into the array of `dtype`.
void copy_to_floats(DType dtype, const void* from, int64_t first, int64_t count, float* to);
void copy_from_floats(const float* from, int64_t count, DType dtype, void* to, int64_t first);

/// A smaller weight stays in the cache, and is not worth storing in a narrower type.
inline constexpr size_t kMinNarrowedBytes = 64 << 10;
/// bf16 or f16 if `tensor` is in f32 and that holds every element exactly, bit for bit. Otherwise its own dtype.
DType narrowest_exact_dtype(const Tensor& tensor);

/// `tensor` in f32, if it is of a half type.
Tensor in_f32(const Tensor& tensor);
inline float* floats_of(const Tensor& tensor) { return reinterpret_cast<float*>(tensor.data()); }

}  // namespace pirogue
