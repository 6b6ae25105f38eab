#pragma once

#include <array>
#include <chrono>

#include "executor/runtime/journal.h"
#include "executor/runtime/kernel_library.h"
#include "executor/runtime/launch_cache.h"
#include "support/device_call.h"
#include "support/fork.h"

namespace pirogue::runtime {

using Clock = std::chrono::steady_clock;

/// Told of each thunk as it ends, those in regions too. For one that gives a device work, the time between the two is
/// the device's. `prepared` is null for a thunk that is no kernel.
using Observer =
    std::function<void(const Thunk& thunk, Clock::time_point start, Clock::time_point end, const Prepared* prepared)>;

/// What one kernel is called with.
struct Lane {
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  std::vector<Extent> extents;
  Buffer scratch;
};

/// Whether some independent kernels, with their present shapes, are faster in turn or side by side.
struct Trial {
  std::vector<const Prepared*> members;
  int runs = 0;
  Clock::duration in_turn = Clock::duration::max(), side_by_side = Clock::duration::max();
};

/// All that one call changes. Frames are kept between calls, so a warm call finds its memory and launches ready.
struct Frame {
  Slot& operator[](const ValueRef& value) { return slots[value.slot]; }
  /// Fails if it was never set.
  const Slot& read(const ValueRef& value) const {
    if (!slots[value.slot].data) fail("reads a value that was never set");
    return slots[value.slot];
  }
  Buffer& buffer(const ValueRef& value) { return buffers[value.buffer]; }

  const KernelLibrary* kernels;
  /// Null without a device. It comes before the buffers, so that it outlives their memory.
  std::unique_ptr<Stream> stream;
  std::vector<Slot> slots;
  std::vector<Buffer> buffers;
  LaunchCache cache;
  /// These two by `Thunk::id`.
  std::vector<std::shared_ptr<Prepared>> last_prepared;
  std::map<size_t, Trial> trials;
  const Observer* observer = nullptr;
  Limits limits;
  bool is_in_session = false;
  /// Null for most calls. It has an `allocate`, and `device_outputs` is what that has given, by index.
  const DeviceCall* device_call = nullptr;
  std::map<size_t, std::shared_ptr<std::byte>> device_outputs;
  /// Set while a kernel's shapes are inferred, and left set if that fails.
  bool is_inferring = false;
  Journal journal;
  /// Set once the call has begun to change the state, which no child process may find half changed.
  std::unique_ptr<ForkGuard> commit;

  // Working space, kept so that a warm thunk allocates nothing.
  Ints key, arguments, registers;
  std::array<Lane, kMaxLanes> lanes;
  Lane device_lane;
  std::vector<Slot> in_transit;
};

}  // namespace pirogue::runtime
