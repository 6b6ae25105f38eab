#pragma once

#include "executor/runtime/buffer.h"
#include "support/fork.h"

namespace pirogue::runtime {

/// What a call has overwritten of the state before its commit.
class Journal {
 public:
  /// Saves `count` indices from `first` on, along an axis of a dense tensor on the host.
  void save(const Slot& tensor, size_t element_size, size_t axis, int64_t first, int64_t count);
  void roll_back();
  /// Forgets what it has saved, and keeps the memory.
  void clear();

 private:
  struct Entry {
    Strided target, saved;
    Shape shape;
    size_t element_size, axis;
    int64_t first;
    Buffer memory;
  };

  std::vector<Entry> entries_;
  size_t count_ = 0;
  /// No child process may find the state half changed.
  std::unique_ptr<ForkGuard> guard_;
};

}  // namespace pirogue::runtime
