#include "executor/runtime/append_buffer.h"

#include <cstring>

#include "support/process.h"
#include "support/threads.h"

namespace pirogue::runtime {
namespace {

/// Spares a short tensor its first few moves, unless its indices are large.
constexpr int64_t kMinRoom = 16, kMaxMinRoomBytes = 256 << 10;
constexpr int64_t kBytesPerThread = 64 << 10;

int64_t outer_count(const Shape& shape, size_t axis) { return element_count(std::span(shape).first(axis)); }
int64_t inner_count(const Shape& shape, size_t axis) { return element_count(std::span(shape).subspan(axis + 1)); }

}  // namespace

AppendBuffer::AppendBuffer(const Shape& shape, size_t axis, size_t element_size) : axis_(axis), length_(shape[axis]) {
  const int64_t index_bytes = outer_count(shape, axis) * inner_count(shape, axis) * static_cast<int64_t>(element_size);
  capacity_ = shape[axis] + std::max(shape[axis] / 2, std::min(kMinRoom, kMaxMinRoomBytes / (index_bytes + 1)));
  memory_ = allocate_growing_bytes(capacity_ * index_bytes);
}

AppendBuffer::AppendBuffer(const Shape& shape, size_t axis, std::shared_ptr<std::byte> memory)
    : axis_(axis), capacity_(shape[axis]), length_(shape[axis]), memory_(std::move(memory)) {}

bool AppendBuffer::is_dense(const Shape& shape) const {
  return shape[axis_] == capacity_ || outer_count(shape, axis_) <= 1;
}

bool AppendBuffer::try_extend(int64_t length, int64_t longer) {
  return longer <= capacity_ && length_.compare_exchange_strong(length, longer);
}

bool AppendBuffer::try_take(int64_t length) { return length_.compare_exchange_strong(length, -1); }

void copy_along(const Shape& shape, size_t axis, size_t element_size, Strided from, Strided to, int64_t first) {
  const int64_t index_bytes = inner_count(shape, axis) * static_cast<int64_t>(element_size);
  const int64_t run = shape[axis] * index_bytes;
  parallel_for(outer_count(shape, axis) * run, kBytesPerThread, [&](int64_t begin, int64_t end) {
    while (begin < end) {
      const int64_t outer = begin / run, offset = begin % run, bytes = std::min(end - begin, run - offset);
      std::memcpy(static_cast<std::byte*>(to.data) + (outer * to.capacity + first) * index_bytes + offset,
                  static_cast<const std::byte*>(from.data) + outer * from.capacity * index_bytes + offset, bytes);
      begin += bytes;
    }
  });
}

Tensor dense_copy(const Tensor& tensor, const Room& room) {
  if (!room) return Tensor::copy_of(tensor.dtype(), tensor.shape(), tensor.data());
  Tensor copy(tensor.dtype(), tensor.shape());
  copy_along(tensor.shape(), room->axis(), size_of(tensor.dtype()), {tensor.data(), room->capacity()},
             {copy.data(), tensor.shape()[room->axis()]});
  return copy;
}

}  // namespace pirogue::runtime
