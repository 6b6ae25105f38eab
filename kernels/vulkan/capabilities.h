#pragma once

#include <cstdint>
#include <limits>

#include "kernels/declined.h"

/// The back end for any GPU with Vulkan 1.1: compute shaders in GLSL, which shaderc compiles.
namespace pirogue::vulkan {

/// Every device has room for so many threads in a work group, and so many words of push constants.
inline constexpr int64_t kGroupThreads = 128;
inline constexpr size_t kPushWords = 32;
/// No device asks more of the start of a bound range.
inline constexpr size_t kAlignment = 256;

constexpr int64_t parts_of(int64_t count, int64_t each) { return (count + each - 1) / each; }
constexpr size_t rounded_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

/// What shaders may use on a device.
struct Abilities {
  bool storage8 = true, storage16 = true, float16 = true, int64 = true, float64 = true;
  /// Whether it can be told to keep NaNs, infinities and signed zeros.
  bool float_controls = true;
  size_t most_range_bytes = 0, most_buffers = 0;
  /// Of all the loops of one thread.
  int64_t most_trips = std::numeric_limits<int64_t>::max();
};

}  // namespace pirogue::vulkan
