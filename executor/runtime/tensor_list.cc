#include "executor/runtime/tensor_list.h"

#include <algorithm>
#include <utility>

#include "executor/runtime/shape_function.h"
#include "kernels/device.h"

namespace pirogue::runtime {
namespace {

/// A write further past the end than this has a wrong index, and would only exhaust memory.
constexpr int64_t kMaxGap = 1 << 22;

}  // namespace

const Slot& TensorList::at(int64_t index) const {
  if (index < -size_ || index >= size_) fail("index {} is out of range for a list of {}", index, size_);
  const Slot& item = items_[index < 0 ? index + size_ : index].slot;
  if (!item.data) fail("item {} of the list was never set", index);
  return item;
}

void TensorList::write(int64_t index, const Slot& tensor, size_t element_size) {
  if (index < -size_ || index > size_ + kMaxGap) fail("index {} is out of range for a list of {}", index, size_);
  if (index >= std::ssize(items_)) items_.resize(index + 1);
  for (; size_ <= index; ++size_) items_[size_].slot.data = nullptr;
  Item& item = items_[index < 0 ? index + size_ : index];
  item.slot.data = nullptr;
  if (!tensor.data) return;
  const size_t bytes = element_count(tensor.shape) * element_size;
  if (item.memory.empty() || bytes > item.memory.size()) grow(item, std::max<size_t>(bytes, 1));
  item.slot.shape = tensor.shape;
  copy_bytes(stream_, tensor.data, item.slot.data = item.memory.data(), bytes);
}

void TensorList::grow(Item& item, size_t bytes) {
  const auto old = std::exchange(item.memory, {});
  if (stream_) {
    item.on_device = stream_->allocate(bytes);
    item.memory = {item.on_device.get(), bytes};
    return;
  }
  if (!old.empty()) pool_.deallocate(old.data(), old.size());
  item.memory = {static_cast<std::byte*>(pool_.allocate(bytes)), bytes};
}

void TensorList::slice(int64_t start, int64_t end, int64_t step) {
  const auto [first, count] = slice_indices(size_, start, end, step);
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

}  // namespace pirogue::runtime
