#pragma once

#include <atomic>

#include "support/tensor.h"

namespace pirogue::runtime {

/// The memory of a tensor that grows along one axis, laid out as if that axis had `capacity` indices.
///
/// Any number of values share it, each of them a prefix, and what one of them shows never changes. Only the longest may
/// be extended in place. So a fork, or a call that fails, needs no copy until two values go different ways.
class AppendBuffer {
 public:
  /// For a tensor of `shape`, with room for it to grow by half.
  AppendBuffer(const Shape& shape, size_t axis, size_t element_size);
  /// Over dense memory, with no room.
  AppendBuffer(const Shape& shape, size_t axis, std::shared_ptr<std::byte> memory);

  size_t axis() const { return axis_; }
  int64_t capacity() const { return capacity_; }
  const std::shared_ptr<std::byte>& memory() const { return memory_; }
  /// Whether the prefix of that shape has no gaps.
  bool is_dense(const Shape& shape) const;

  /// Claims the indices from `length` up to `longer`. False if they do not fit, or another value has some of them.
  bool try_extend(int64_t length, int64_t longer);
  /// Claims all the memory, for a caller who may write to it. It succeeds once at most.
  bool try_take(int64_t length);

 private:
  size_t axis_;
  int64_t capacity_;
  std::atomic<int64_t> length_;
  std::shared_ptr<std::byte> memory_;
};

using Room = std::shared_ptr<AppendBuffer>;

/// A tensor in memory, where its `axis` has `capacity` indices.
struct Strided {
  void* data;
  int64_t capacity;
};

/// Copies a tensor of `shape` to the indices from `first` on of `axis`. A large one is shared among the threads.
void copy_along(const Shape& shape, size_t axis, size_t element_size, Strided from, Strided to, int64_t first = 0);

/// `tensor` lies in `room`, which may be null. Gives a copy with no gaps.
Tensor dense_copy(const Tensor& tensor, const Room& room);

}  // namespace pirogue::runtime
