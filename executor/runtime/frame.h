#pragma once

#include <array>
#include <chrono>
#include <functional>

#include "executor/passes/schedule.h"
#include "executor/runtime/buffer.h"
#include "executor/runtime/launch_cache.h"
#include "kernels/device.h"
#include "support/fork.h"

namespace pirogue {

using Clock = std::chrono::steady_clock;
/// Told of each instruction as it ends, those in regions too. For one that gives a device work, the
/// time between the two is the device's.
using Observer = std::function<void(const Operation& op, Clock::time_point start, Clock::time_point end, const Work&)>;

/// What one kernel is called with.
struct CallSpace {
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  Buffer scratch;
};

/// Whether a group of kernels, with its present shapes, is faster in turn or side by side.
struct Trial {
  std::vector<const Prepared*> members;
  int runs = 0;
  Clock::duration in_turn = Clock::duration::max(), side_by_side = Clock::duration::max();
};

/// All that one call changes. Frames are kept between calls, so a warm call finds its memory and launches ready.
struct Frame {
  /// Null without a device. It comes first, so that it outlives its memory.
  std::unique_ptr<Stream> stream;
  std::vector<Slot> slots;
  std::vector<Buffer> buffers;
  LaunchCache cache;
  /// For each instruction, what it ran last.
  std::vector<std::shared_ptr<Prepared>> last_prepared;
  std::vector<Trial> trials;
  const Observer* observer = nullptr;
  /// Of the instruction that is ending, for the observer.
  Work work;
  Limits limits;
  /// Set once the call has begun to change the state, which no child may find half changed.
  std::unique_ptr<ForkGuard> commit;

  // Working space, kept so that a warm instruction allocates nothing.
  Ints key, sizes;
  std::array<CallSpace, kMaxLanes> lanes;
  CallSpace on_device;
  std::vector<Slot> in_transit;
};

}  // namespace pirogue
