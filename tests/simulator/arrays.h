#pragma once

#include <library_types.h>

#include <cstdint>
#include <vector>

#include "tests/simulator/memory.h"
#include "tests/simulator/rounding.h"

/// The operands of cuDNN and cuBLASLt. They are widened and packed once, to keep the arithmetic simple and fast.
namespace pirogue::simulator {

using Sizes = std::vector<int64_t>;

/// A non-empty strided array of f16, bf16, f32 or f64.
struct Array {
  int64_t element_bytes() const { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }

  /// From the first element to the end of the last.
  int64_t bytes() const {
    int64_t last = 0;
    for (size_t axis = 0; axis < sizes.size(); ++axis) last += (sizes[axis] - 1) * strides[axis];
    return (last + 1) * element_bytes();
  }

  bool overlaps(const Array& other) const { return overlap(data, bytes(), other.data, other.bytes()); }

  /// Calls `visit(offset)` for each element, with the last axis innermost.
  template <class Visit>
  void for_each(const Visit& visit, size_t axis = 0, int64_t offset = 0) const {
    const int64_t size = sizes[axis], stride = strides[axis];
    if (axis + 1 == sizes.size()) {
      for (int64_t i = 0; i < size; ++i) visit(offset + i * stride);
    } else {
      for (int64_t i = 0; i < size; ++i) for_each(visit, axis + 1, offset + i * stride);
    }
  }

  int64_t count() const {
    int64_t product = 1;
    for (const int64_t size : sizes) product *= size;
    return product;
  }

  template <class T>
  std::vector<T> load(bool as_tf32 = false) const {
    touch(data, bytes());
    std::vector<T> values(count());
    T* to = values.data();
    if (type == CUDA_R_16F) for_each([&](int64_t i) { *to++ = widen_f16(at<uint16_t>(i)); });
    if (type == CUDA_R_16BF) for_each([&](int64_t i) { *to++ = widen_bf16(at<uint16_t>(i)); });
    if (type == CUDA_R_32F) for_each([&](int64_t i) { *to++ = as_tf32 ? round_to_tf32(at<float>(i)) : at<float>(i); });
    if (type == CUDA_R_64F) for_each([&](int64_t i) { *to++ = at<double>(i); });
    return values;
  }

  template <class T>
  void store(const std::vector<T>& values) const {
    touch(data, bytes());
    const T* from = values.data();
    if (type == CUDA_R_16F) for_each([&](int64_t i) { at<uint16_t>(i) = narrow_f16(*from++); });
    if (type == CUDA_R_16BF) for_each([&](int64_t i) { at<uint16_t>(i) = narrow_bf16(*from++); });
    if (type == CUDA_R_32F) for_each([&](int64_t i) { at<float>(i) = *from++; });
    if (type == CUDA_R_64F) for_each([&](int64_t i) { at<double>(i) = *from++; });
  }

  template <class T>
  T& at(int64_t offset) const {
    return static_cast<T*>(const_cast<void*>(data))[offset];
  }

  cudaDataType type;
  Sizes sizes, strides;
  const void* data = nullptr;
};

/// values = alpha * values + beta * addend. As in NVIDIA's libraries, the addend is not read if beta is zero.
template <class T>
void blend(T alpha, std::vector<T>& values, T beta, const Array& addend) {
  for (T& value : values) value *= alpha;
  if (beta == 0) return;
  const std::vector<T> added = addend.load<T>();
  for (size_t i = 0; i < values.size(); ++i) values[i] += beta * added[i];
}

/// sums[N] += row[K] · matrix[K×N], where `depth` is K and `width` is N.
template <class T>
void accumulate_gemv(const T* row, const T* matrix, int64_t depth, int64_t width, T* sums) {
  int64_t k = 0;
  for (; k + 4 <= depth; k += 4) {
    const T a = row[k], b = row[k + 1], c = row[k + 2], d = row[k + 3], *m = matrix + k * width;
#pragma omp simd
    for (int64_t i = 0; i < width; ++i) {
      sums[i] += a * m[i] + b * m[width + i] + c * m[2 * width + i] + d * m[3 * width + i];
    }
  }
  for (; k < depth; ++k) {
#pragma omp simd
    for (int64_t i = 0; i < width; ++i) sums[i] += row[k] * matrix[k * width + i];
  }
}

}  // namespace pirogue::simulator
