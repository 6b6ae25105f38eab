#pragma once

#include "executor/runtime/instruction.h"

namespace pirogue {

/// Hands a branch or a loop to the frame's device whole, which it can take if no shape depends on its course.
///
/// The regions are interpreted once, while the stream only records their work. If that fails or shapes differ, nothing
/// has changed, and the host steers.
class DeviceFlow {
 public:
  /// Null unless `op` has been placed on the device.
  static std::unique_ptr<DeviceFlow> of(const Operation& op, FrameLayout& layout);
  DeviceFlow(const Operation& op, FrameLayout& layout);

  /// Gives a branch's results.
  bool try_branch(Frame& frame, const Sequence& then, const Sequence& otherwise) const;
  /// Takes a loop's arguments to their last values. After a trip, its condition is known to hold.
  bool try_loop(Frame& frame, const Sequence& body, int64_t trips_made) const;

 private:
  /// A result of a branch, or an argument of a loop.
  struct Target {
    size_t slot, buffer, element_size;
  };

  const void* condition_in(const Frame& frame, size_t slot) const;
  std::vector<Copy> copies_from(const Frame& frame, size_t region) const;

  const Operation& op_;
  size_t condition_;
  std::vector<Target> targets_;
  /// The slots of what each region's terminator reads.
  std::vector<std::vector<size_t>> yielded_;
};

}  // namespace pirogue
