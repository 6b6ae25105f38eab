#include "executor/runtime/buffer.h"

#include <cstring>

#include "executor/runtime/tensor_list.h"
#include "kernels/device.h"

namespace pirogue::runtime {

std::shared_ptr<std::byte> Buffer::lend(const void* data, size_t bytes) {
  if (data != memory_.get() || bytes < capacity_ / 2 || memory_.use_count() > 1) return nullptr;
  is_lent_ = true;
  return memory_;
}

void Buffer::fix(std::shared_ptr<std::byte> memory, size_t bytes) {
  memory_ = std::move(memory);
  capacity_ = bytes;
  is_fixed_ = true;
}

bool Buffer::take_back() {
  is_lent_ = false;
  // Copying the pointer orders the caller's last use of the memory before ours, as reading its count would not.
  return std::shared_ptr(memory_).use_count() == 2;
}

void Buffer::grow(size_t bytes) {
  // The old memory goes first, so that the two are never held together.
  memory_.reset();
  memory_ = stream_ ? stream_->allocate(bytes) : allocate_bytes(bytes);
  capacity_ = bytes;
  is_lent_ = false;
}

void Buffer::hold_copy(const Slot& original, size_t element_size, Slot& copy) {
  copy = original;
  const size_t bytes = element_count(original.shape) * element_size;
  if (original.data) copy_bytes(stream_, original.data, copy.data = reserve(bytes), bytes);
}

TensorList& Buffer::list() {
  if (!list_) list_ = std::make_shared<TensorList>(stream_);
  return *list_;
}

void copy_bytes(Stream* stream, const void* from, void* to, size_t bytes) {
  if (stream) return stream->copy({from, to, bytes});
  std::memcpy(to, from, bytes);
}

}  // namespace pirogue::runtime
