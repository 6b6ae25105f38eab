#pragma once

#include <memory>

#include "executor/runtime/append_buffer.h"
#include "kernels/device.h"

namespace pirogue::runtime {

class TensorList;

/// Where one value is now. Its dtype is the program's to know.
struct Slot {
  /// The elements, or the `TensorList`. Null while the value is unset.
  void* data = nullptr;
  Shape shape;
  /// Set if the elements lie there, and so may have gaps.
  Room room = nullptr;
};

/// Memory that grows as it must, and forgets its contents when it does.
class Buffer {
 public:
  Buffer() = default;
  /// On the device of `stream`, or with null on the host.
  explicit Buffer(Stream* stream) : stream_(stream) {}

  Stream* stream() const { return stream_; }
  void* reserve(size_t bytes) {
    if (!memory_ || bytes > capacity_ || is_lent_) make_room(bytes);
    return memory_.get();
  }
  /// Makes it the memory of a state variable, which is never lent or released.
  void fix(std::shared_ptr<std::byte> memory, size_t bytes);
  void release() {
    if (!is_fixed_) *this = Buffer(stream_);
  }
  /// Makes `copy` the same tensor as `original`, which is in the same memory space, in this memory. One with room is
  /// shared instead.
  void hold_copy(const Slot& original, size_t element_size, Slot& copy);
  /// Shares the memory with the caller, if `bytes` at `data` fill most of it. It is used again once they let go.
  std::shared_ptr<std::byte> lend(const void* data, size_t bytes);
  /// Reserves memory and lends it at once.
  std::shared_ptr<std::byte> share(size_t bytes);
  /// For a value that is a list.
  TensorList& list();

 private:
  void make_room(size_t bytes);

  Stream* stream_ = nullptr;
  std::shared_ptr<std::byte> memory_;
  size_t capacity_ = 0;
  /// What was lent before `memory_`. A caller who passes each output to the next call lets go of it one call later.
  std::shared_ptr<std::byte> spare_;
  size_t spare_capacity_ = 0;
  bool is_lent_ = false, is_fixed_ = false;
  std::shared_ptr<TensorList> list_;
};

/// Within the device of `stream`, or with null within the host.
void copy_bytes(Stream* stream, const void* from, void* to, size_t bytes);

}  // namespace pirogue::runtime
