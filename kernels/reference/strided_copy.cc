#include <cstring>

#include "kernels/reference/kernels.h"
#include "support/threads.h"

namespace pirogue::reference {
namespace {

/// Smaller copies finish before another thread could start.
constexpr int64_t kBytesPerThread = 1 << 16;

template <int64_t kSize>
void copy_row(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride, int64_t count) {
  if (from_stride == 1 && to_stride == 1) {
    std::memcpy(to, from, count * kSize);
    return;
  }
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_stride * kSize, from + i * from_stride * kSize, kSize);
}

}  // namespace

StridedCopy::StridedCopy(DType dtype, const Shape& shape, const Ints& from_strides, const Ints& to_strides)
    : nest_(shape, {from_strides, to_strides}), element_size_(static_cast<int64_t>(size_of(dtype))) {}

void StridedCopy::operator()(const void* from, int64_t from_offset, void* to, int64_t to_offset) const {
  if (nest_.columns() == 0) return;
  const int64_t size = element_size_;
  const auto copy = size == 1 ? copy_row<1> : size == 2 ? copy_row<2> : size == 4 ? copy_row<4> : copy_row<8>;
  parallel_for(nest_.rows(), kBytesPerThread / (nest_.columns() * size) + 1, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end;) {
      const auto* source = static_cast<const std::byte*>(from) + (from_offset + nest_.row_offset(0, row)) * size;
      auto* target = static_cast<std::byte*>(to) + (to_offset + nest_.row_offset(1, row)) * size;
      const int64_t count = std::min(end - row, nest_.rows_per_plane() - row % nest_.rows_per_plane());
      for (int64_t i = 0; i < count; ++i) {
        copy(source + i * nest_.row_stride(0) * size, nest_.column_stride(0), target + i * nest_.row_stride(1) * size,
             nest_.column_stride(1), nest_.columns());
      }
      row += count;
    }
  });
}

}  // namespace pirogue::reference
