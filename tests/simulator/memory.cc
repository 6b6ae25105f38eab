#include "tests/simulator/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace pirogue::simulator {
namespace {

/// Also the alignment that cudaMalloc promises.
constexpr size_t kRedZone = 256;
/// Repeated, each of these is a NaN in every floating-point type, and far too large for an index.
constexpr uint16_t kGarbage = 0x7ff9, kPoison = 0x7ffd;

auto& allocations = *new std::map<const void*, Allocation>;
size_t used_bytes = 0;

/// Includes red zones and fragmentation.
size_t arena_bytes() { return 4 * total_bytes() + (size_t{1} << 28); }

char* arena() {
  static void* const start = [] {
    void* pages = mmap(nullptr, arena_bytes(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(pages != MAP_FAILED, cudaErrorMemoryAllocation, "the host cannot reserve the device's memory");
    madvise(pages, arena_bytes(), MADV_HUGEPAGE);  // Fewer pages make mprotect faster.
    return pages;
  }();
  return static_cast<char*>(start);
}

size_t footprint(size_t bytes) { return (bytes + kRedZone - 1) / kRedZone * kRedZone + 2 * kRedZone; }

char* first_gap(size_t bytes) {
  char *gap = arena(), *const end = gap + arena_bytes();
  for (const auto& [data, next] : allocations) {
    if (next.space != MemorySpace::kDevice) continue;
    if (gap + bytes <= next.data - kRedZone) break;
    gap = next.data - kRedZone + footprint(next.bytes);
  }
  return gap + bytes <= end ? gap : nullptr;
}

void fill(void* data, size_t bytes, uint16_t pattern) {
  char* const start = static_cast<char*>(data);
  std::memcpy(start, &pattern, std::min(bytes, sizeof pattern));
  for (size_t done = sizeof pattern; done < bytes; done *= 2) {
    std::memcpy(start + done, start, std::min(done, bytes - done));
  }
}

void check_red_zones(const Allocation& allocation) {
  const auto is_intact = [](const char* zone) {
    return std::memcmp(zone, &kPoison, 2) == 0 && std::memcmp(zone, zone + 2, kRedZone - 2) == 0;
  };
  require(
      !allocation.is_ready || (is_intact(allocation.data - kRedZone) && is_intact(allocation.data + allocation.bytes)),
      cudaErrorIllegalAddress, "something wrote outside an allocation of {} bytes", allocation.bytes);
}

const Allocation* holder_of(const void* data, size_t bytes) {
  const auto after = allocations.upper_bound(data);
  if (after == allocations.begin()) return nullptr;
  const Allocation& holder = std::prev(after)->second;
  const size_t offset = static_cast<const char*>(data) - holder.data;
  return offset <= holder.bytes && bytes <= holder.bytes - offset ? &holder : nullptr;
}

}  // namespace

DeviceAccess::DeviceAccess() { mprotect(arena(), arena_bytes(), PROT_READ | PROT_WRITE); }
// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has made the arena
DeviceAccess::~DeviceAccess() { mprotect(arena(), arena_bytes(), PROT_NONE); }

size_t total_bytes() {
  static const char* const setting = std::getenv("PIROGUE_SIMULATED_BYTES");
  static const size_t bytes = setting ? std::strtoull(setting, nullptr, 10) : size_t{1} << 30;
  return bytes;
}

size_t free_bytes() { return total_bytes() - used_bytes; }

Allocation* reserve(size_t bytes, MemorySpace space) {
  const bool on_device = space == MemorySpace::kDevice;
  if (bytes > (on_device ? free_bytes() : SIZE_MAX / 2)) return nullptr;
  void* start = on_device ? first_gap(footprint(bytes)) : std::aligned_alloc(kRedZone, footprint(bytes));
  if (!start) return nullptr;
  if (on_device) used_bytes += bytes;
  char* data = static_cast<char*>(start) + kRedZone;
  return &(allocations[data] = {data, bytes, space});
}

Allocation& allocation_at(const void* data, MemorySpace space) {
  const auto found = allocations.find(data);
  require(found != allocations.end() && found->second.space == space && !found->second.is_freed, cudaErrorInvalidValue,
          "{} is not the start of a live allocation of this kind", data);
  return found->second;
}

void fill_with_garbage(void* data, size_t bytes) { fill(data, bytes, kGarbage); }

void make_ready(Allocation& allocation) {
  fill(allocation.data - kRedZone, kRedZone, kPoison);
  fill(allocation.data, allocation.bytes, kGarbage);
  fill(allocation.data + allocation.bytes, kRedZone, kPoison);
  allocation.is_ready = true;
}

void release(const Allocation& allocation) {
  require(allocation.is_ready, cudaErrorIllegalAddress, "memory is freed before its stream has allocated it");
  check_red_zones(allocation);
  fill(allocation.data, allocation.bytes, kPoison);
  const Allocation freed = allocations.extract(allocation.data).mapped();
  if (freed.space == MemorySpace::kPinned) return std::free(freed.data - kRedZone);
  used_bytes -= freed.bytes;
}

void check_red_zones() {
  for (const auto& [data, allocation] : allocations) check_red_zones(allocation);
}

MemorySpace space_of(const void* data) {
  if (overlap(data, 1, arena(), arena_bytes())) return MemorySpace::kDevice;
  return holder_of(data, 1) ? MemorySpace::kPinned : MemorySpace::kPageable;
}

bool is_allocated(const void* data, size_t bytes) { return holder_of(data, bytes) != nullptr; }

void touch(const void* data, size_t bytes) {
  const Allocation* holder = holder_of(data, bytes);
  require(holder && holder->is_ready, cudaErrorIllegalAddress, "{} bytes at {} are not allocated when they are used",
          bytes, data);
}

}  // namespace pirogue::simulator
