#pragma once

#include <cstdint>

#include "support/tensor.h"

namespace pirogue::test {

inline Tensor f32(const Shape& shape, const Floats& values) { return Tensor::of_floats(DType::F32, shape, values); }
inline Tensor i32(const Shape& shape, const Ints& values) { return Tensor::of_ints(DType::I32, shape, values); }
inline Tensor i64(const Shape& shape, const Ints& values) { return Tensor::of_ints(DType::I64, shape, values); }
inline Tensor bools(const Shape& shape, const Ints& values) { return Tensor::of_ints(DType::Bool, shape, values); }

/// 1, 2, 3, ... in f32.
Tensor counting(const Shape& shape);

/// Floats in [-1, 1), small integers, or bools. The same seed gives the same elements.
Tensor random_tensor(const Shape& shape, uint64_t seed, DType dtype = DType::F32);

}  // namespace pirogue::test
