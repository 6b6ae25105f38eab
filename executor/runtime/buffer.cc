#include "executor/runtime/buffer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "executor/runtime/tensor_list.h"
#include "kernels/device.h"
#include "support/process.h"

namespace pirogue::runtime {
namespace {

// Copying the pointer orders another owner's last use of the memory before ours, as reading its count would not.
bool is_sole_owner(const std::shared_ptr<std::byte>& memory) { return std::shared_ptr(memory).use_count() == 2; }

}  // namespace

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

std::shared_ptr<std::byte> Buffer::share(size_t bytes) {
  // A caller who kept a small result would keep all of a large buffer.
  if (bytes < capacity_ / 2) release();
  reserve(bytes);
  is_lent_ = true;
  return memory_;
}

void Buffer::make_room(size_t bytes) {
  // A size that creeps up, as a decoder's do, will go on doing so.
  const bool creeps = bytes > capacity_ && bytes <= capacity_ + capacity_ / 16;
  const size_t wanted = creeps ? bytes + bytes / 8 : std::clamp(capacity_, bytes, bytes + bytes / 8);
  if (std::exchange(is_lent_, false) && !is_sole_owner(memory_)) {
    std::swap(memory_, spare_);
    std::swap(capacity_, spare_capacity_);
    if (!is_sole_owner(memory_)) memory_.reset();
  }
  if (memory_ && bytes <= capacity_) return;
  // The old memory goes first, so that the two are never held together.
  memory_.reset();
  memory_ = stream_ ? stream_->allocate(wanted) : creeps ? allocate_growing_bytes(wanted) : allocate_bytes(wanted);
  capacity_ = wanted;
}

void Buffer::hold_copy(const Slot& original, size_t element_size, Slot& copy) {
  copy = original;
  const size_t bytes = element_count(original.shape) * element_size;
  if (original.data && !original.room) copy_bytes(stream_, original.data, copy.data = reserve(bytes), bytes);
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
