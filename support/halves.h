#pragma once

#include "support/tensor.h"

/// For kernels that compute in f32 on tensors of a half type.
namespace pirogue {

/// These two share a long array among the threads. Narrowing rounds to nearest even.
void widen_halves(DType dtype, const void* from, int64_t count, float* to);
void narrow_floats(DType dtype, const float* from, int64_t count, void* to);
/// The first of those, on this thread.
void widen_halves_alone(DType dtype, const uint16_t* from, int64_t count, float* to);

/// `tensor` in f32, if it is of a half type.
Tensor in_f32(const Tensor& tensor);
inline float* floats_of(const Tensor& tensor) { return reinterpret_cast<float*>(tensor.data()); }

}  // namespace pirogue
