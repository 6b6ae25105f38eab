#pragma once

#include <memory>

#include "kernels/device.h"
#include "support/tensor.h"

namespace pirogue::runtime {

class TensorList;

/// Where one value is now. Its dtype is the program's to know.
struct Slot {
  /// The elements, or the `TensorList`. Null while the value is unset.
  void* data = nullptr;
  Shape shape;
};

/// Memory that grows as it must, and forgets its contents when it does.
class Buffer {
 public:
  Buffer() = default;
  /// On the device of `stream`, or with null on the host.
  explicit Buffer(Stream* stream) : stream_(stream) {}

  Stream* stream() const { return stream_; }
  void* reserve(size_t bytes) {
    if (!memory_ || bytes > capacity_ || (is_lent_ && !take_back())) grow(bytes);
    return memory_.get();
  }
  /// Makes it the memory of a state variable, which is never lent or released.
  void fix(std::shared_ptr<std::byte> memory, size_t bytes);
  void release() {
    if (!is_fixed_) *this = Buffer(stream_);
  }
  /// Makes `copy` the same tensor as `original`, which is in the same memory space, in this memory.
  void hold_copy(const Slot& original, size_t element_size, Slot& copy);
  /// Shares the memory with the caller, if `bytes` at `data` fill most of it. It is used again once they let go.
  std::shared_ptr<std::byte> lend(const void* data, size_t bytes);
  /// For a value that is a list.
  TensorList& list();

 private:
  bool take_back();
  void grow(size_t bytes);

  Stream* stream_ = nullptr;
  std::shared_ptr<std::byte> memory_;
  size_t capacity_ = 0;
  bool is_lent_ = false, is_fixed_ = false;
  std::shared_ptr<TensorList> list_;
};

/// Within the device of `stream`, or with null within the host.
void copy_bytes(Stream* stream, const void* from, void* to, size_t bytes);

}  // namespace pirogue::runtime
