#pragma once

#include <chrono>
#include <functional>

#include "executor/buffer.h"
#include "executor/launch_cache.h"

namespace pirogue {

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
