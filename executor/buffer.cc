#include "executor/buffer.h"

#include <cstring>

#include "executor/tensor_list.h"

namespace pirogue {

void Buffer::grow(size_t bytes) {
  // The old memory goes first, so that the two are never held together.
  memory_.reset();
  memory_ = allocate_bytes(bytes);
  capacity_ = bytes;
}

void Buffer::hold_copy(const Slot& original, size_t element_size, Slot& copy) {
  copy = original;
  const size_t bytes = element_count(original.shape) * element_size;
  if (original.data) copy.data = std::memcpy(reserve(bytes), original.data, bytes);
}

TensorList& Buffer::list() {
  if (!list_) list_ = std::make_shared<TensorList>();
  return *list_;
}

}  // namespace pirogue
