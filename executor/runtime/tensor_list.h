#pragma once

#include <memory_resource>
#include <span>
#include <vector>

#include "executor/runtime/buffer.h"

namespace pirogue::runtime {

/// A list at run time. Each item has memory of its own, which is kept when the list shrinks. So appending moves no
/// data, and a list that was this long before allocates nothing.
class TensorList {
 public:
  /// Its items are on the device of `stream`, or with null on the host.
  explicit TensorList(Stream* stream) : stream_(stream) {}

  int64_t size() const { return size_; }
  void clear() { size_ = 0; }

  bool has(int64_t index) const {
    return index >= -size_ && index < size_ && items_[index < 0 ? index + size_ : index].slot.data;
  }
  /// Fails if there is no such item, or if it is unset.
  const Slot& at(int64_t index) const;
  void write(int64_t index, const Slot& tensor, size_t element_size);
  /// Keeps the items [start:end:step].
  void slice(int64_t start, int64_t end, int64_t step);
  void assign(const TensorList& other, size_t element_size);

 private:
  struct Item {
    Slot slot;
    std::span<std::byte> memory;
    std::shared_ptr<std::byte> on_device;
  };

  void grow(Item& item, size_t bytes);

  Stream* stream_;
  /// Keeps small items side by side, so that a long list is read in order.
  std::pmr::unsynchronized_pool_resource pool_;
  std::vector<Item> items_;
  int64_t size_ = 0;
};

}  // namespace pirogue::runtime
