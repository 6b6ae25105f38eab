#include "executor/runtime/journal.h"

#include <tuple>

namespace pirogue::runtime {

void Journal::save(const Slot& tensor, size_t element_size, size_t axis, int64_t first, int64_t count) {
  if (!guard_) guard_ = std::make_unique<ForkGuard>();
  if (count_ == entries_.size()) entries_.emplace_back();
  Entry& entry = entries_[count_];
  entry.shape = tensor.shape;
  entry.shape[axis] = count;
  entry.target = {tensor.data, tensor.shape[axis]};
  entry.saved = {entry.memory.reserve(element_count(entry.shape) * element_size), count};
  std::tie(entry.element_size, entry.axis, entry.first) = std::tuple(element_size, axis, first);
  const size_t skipped = first * element_count(std::span(tensor.shape).subspan(axis + 1)) * element_size;
  copy_along(entry.shape, axis, element_size, {static_cast<std::byte*>(tensor.data) + skipped, tensor.shape[axis]},
             entry.saved);
  ++count_;
}

void Journal::roll_back() {
  // The call may have been interrupted, and this must not be.
  static constexpr Limits kNoLimits;
  const LimitScope unlimited(kNoLimits);
  while (count_ > 0) {
    const Entry& entry = entries_[--count_];
    copy_along(entry.shape, entry.axis, entry.element_size, entry.saved, entry.target, entry.first);
  }
  clear();
}

void Journal::clear() {
  count_ = 0;
  guard_.reset();
}

}  // namespace pirogue::runtime
