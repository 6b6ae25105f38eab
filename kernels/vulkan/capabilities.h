#pragma once

#include <cstdint>
#include <limits>

#include "kernels/declined.h"

/// The back end for any GPU with Vulkan 1.1: compute shaders in GLSL, which shaderc compiles.
namespace pirogue::vulkan {

/// The work-group size and the push-constant words that every device supports.
inline constexpr int64_t kGroupThreads = 128;
inline constexpr size_t kPushWords = 32;
/// The largest storage-buffer offset alignment that a device may require.
inline constexpr size_t kAlignment = 256;

constexpr int64_t parts_of(int64_t count, int64_t each) { return (count + each - 1) / each; }
constexpr size_t rounded_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

/// A device's features and limits.
struct Capabilities {
  bool storage8 = true, storage16 = true, float16 = true, int64 = true, float64 = true;
  /// Whether it can preserve NaNs, infinities and signed zeros.
  bool float_controls = true;
  size_t max_range_bytes = 0, max_buffers = 0;
  /// The limit on one thread's loop iterations, over all its loops.
  int64_t max_trips = std::numeric_limits<int64_t>::max();
};

}  // namespace pirogue::vulkan
