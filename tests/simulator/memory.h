#pragma once

#include <cstddef>
#include <cstdint>

#include "tests/simulator/calls.h"

/// The memory that the device can reach. Each allocation has a red zone on either side.
namespace pirogue::simulator {

enum class MemorySpace : uint8_t { kDevice, kPinned, kPageable };

struct Allocation {
  char* data;
  size_t bytes;
  MemorySpace space;
  bool is_pooled = false;
  /// These lag behind the allocation table, because a pool allocates and frees in stream order.
  bool is_ready = false, is_freed = false;
};

/// Device memory faults unless one of these exists.
class DeviceAccess {
 public:
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();
};

size_t total_bytes();
size_t free_bytes();

/// Null if out of memory.
Allocation* reserve(size_t bytes, MemorySpace space);
/// The allocation that starts at `data`, which must not have been freed.
Allocation& allocation_at(const void* data, MemorySpace space);

/// These four need a DeviceAccess.
void fill_with_garbage(void* data, size_t bytes);
void make_ready(Allocation& allocation);
void release(const Allocation& allocation);
void check_red_zones();

MemorySpace space_of(const void* data);
/// Whether the bytes lie in one allocation.
bool is_allocated(const void* data, size_t bytes);
/// For device work as it runs: faults unless the bytes lie in one allocation that its stream has reached.
void touch(const void* data, size_t bytes);

inline bool is_aligned(const void* data, size_t alignment) {
  return reinterpret_cast<uintptr_t>(data) % alignment == 0;
}

inline bool overlap(const void* a, size_t a_bytes, const void* b, size_t b_bytes) {
  return a < static_cast<const char*>(b) + b_bytes && b < static_cast<const char*>(a) + a_bytes;
}

}  // namespace pirogue::simulator
