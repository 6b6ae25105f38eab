#include "executor/tensor_list.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace pirogue {
namespace {

/// A write further past the end than this has a wrong index, and would only exhaust memory.
constexpr int64_t kLargestGap = 1 << 22;

}  // namespace

const Slot& TensorList::at(int64_t index) const {
  if (index < -size_ || index >= size_) fail("index {} is out of range for a list of {}", index, size_);
  const Slot& item = items_[index < 0 ? index + size_ : index].slot;
  if (!item.data) fail("item {} of the list was never set", index);
  return item;
}

void TensorList::write(int64_t index, const Slot& tensor, size_t element_size) {
  if (index < -size_ || index > size_ + kLargestGap) fail("index {} is out of range for a list of {}", index, size_);
  if (index >= std::ssize(items_)) items_.resize(index + 1);
  for (; size_ <= index; ++size_) items_[size_].slot.data = nullptr;
  auto& [slot, memory] = items_[index < 0 ? index + size_ : index];
  slot.data = nullptr;
  if (!tensor.data) return;
  const size_t bytes = element_count(tensor.shape) * element_size;
  if (memory.empty() || bytes > memory.size()) {
    if (const auto old = std::exchange(memory, {}); !old.empty()) pool_.deallocate(old.data(), old.size());
    const size_t capacity = std::max<size_t>(bytes, 1);
    memory = {static_cast<std::byte*>(pool_.allocate(capacity)), capacity};
  }
  slot.shape = tensor.shape;
  slot.data = std::memcpy(memory.data(), tensor.data, bytes);
}

void TensorList::keep(int64_t first, int64_t count, int64_t step) {
  const int64_t lowest = step > 0 ? first : first + (count - 1) * step;
  const bool is_prefix = lowest == 0 && std::abs(step) == 1;
  for (int64_t i = 0; i < count && !is_prefix; ++i) std::swap(items_[i], items_[lowest + i * std::abs(step)]);
  if (step < 0) std::reverse(items_.begin(), items_.begin() + count);
  size_ = count;
}

void TensorList::assign(const TensorList& other, size_t element_size) {
  clear();
  for (int64_t i = 0; i < other.size_; ++i) write(i, other.items_[i].slot, element_size);
}

}  // namespace pirogue
