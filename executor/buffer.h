#pragma once

#include <memory>

#include "pir/tensor.h"

namespace pirogue {

class TensorList;

/// Where one value is now. Its dtype is the program's to know.
struct Slot {
  /// The elements, or the `TensorList`. Null while the value is unset.
  void* data = nullptr;
  Shape shape;
};

/// Memory that only grows, and forgets its contents when it does.
class Buffer {
 public:
  void* reserve(size_t bytes) {
    if (!memory_ || bytes > capacity_) grow(bytes);
    return memory_.get();
  }
  /// Makes `copy` the same tensor as `original`, in this memory.
  void hold_copy(const Slot& original, size_t element_size, Slot& copy);
  /// For a value that is a list.
  TensorList& list();

 private:
  void grow(size_t bytes);

  std::shared_ptr<std::byte> memory_;
  size_t capacity_ = 0;
  std::shared_ptr<TensorList> list_;
};

}  // namespace pirogue
