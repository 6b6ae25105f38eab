#pragma once

#include <functional>
#include <span>
#include <vector>

#include "support/limits.h"
#include "support/tensor.h"

namespace pirogue {

/// An axis with room to grow: the tensor has `length` indices on it, and is laid out as if it had `capacity`.
struct Extent {
  int64_t length, capacity;
};

/// Dense row-major memory. An output never overlaps an input, but for an in-place op's first of each. For a
/// kernel on a device it is the device's, but for the inputs that the kernel needs on the host.
struct Call {
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  void* scratch = nullptr;
  /// For a branch or a loop that is compiled whole, which may take over after some trips.
  const Limits* limits = nullptr;
  int64_t trips_made = 0;
  /// One for each input, if the kernel has `KernelDef::growing_axes`.
  std::span<const Extent> extents = {};
};

/// A kernel made ready for one signature. One thread at a time uses it, so it may keep state between runs.
/// It is not run when every output is empty.
struct Launch {
  /// Null if the back end cannot take these shapes after all. The fallback back end then does.
  std::function<void(const Call&)> run;
  size_t scratch_bytes = 0;
  /// Roughly what keeping this launch costs, for the cache's limit.
  size_t held_bytes = 0;
  /// For a branch or a loop, whose signature has no outputs: they depend on what is in its regions.
  std::vector<Shape> output_shapes;
  /// For a CPU kernel that is wrong on some values, such as NaN: asked after each run whether it met none. If it did,
  /// the fallback back end computes the call again.
  std::function<bool(const Call&)> is_right = nullptr;
  /// For a profile: how much of its packed weights a run reads. Zero stands for the size of the originals.
  size_t weight_bytes = 0;
  /// For a profile too: the fallback back end computes it, since its own kernel declined.
  bool is_fallback = false;
};

}  // namespace pirogue
