#pragma once

#include <chrono>
#include <functional>

#include "executor/launch_cache.h"

namespace pirogue {

/// Memory that only grows, and forgets its contents when it does.
class Buffer {
 public:
  void* reserve(size_t bytes) {
    if (!memory_ || bytes > capacity_) grow(bytes);
    return memory_.get();
  }

 private:
  void grow(size_t bytes);

  std::shared_ptr<std::byte> memory_;
  size_t capacity_ = 0;
};

/// Where one value is now. Its dtype is the program's to know.
struct Slot {
  void* data = nullptr;  ///< Null while the value is unset.
  Shape shape;
};

using Clock = std::chrono::steady_clock;
/// Told of each instruction as it ends, those in regions too.
using Observer = std::function<void(const Operation& op, Clock::time_point start, Clock::time_point end)>;

/// All that one call changes. Frames are kept between calls, so a warm call finds its memory and launches ready.
struct Frame {
  std::vector<Slot> slots;
  std::vector<Buffer> buffers;
  Buffer scratch;
  LaunchCache cache;
  /// For each instruction, what it ran last.
  std::vector<std::shared_ptr<Prepared>> last_prepared;
  const Observer* observer = nullptr;

  // Working space, kept so that a warm instruction allocates nothing.
  Ints key;
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  std::vector<Slot> in_transit;
};

}  // namespace pirogue
