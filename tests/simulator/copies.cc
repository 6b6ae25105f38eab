// The runtime's calls that copy and fill.

#include <cstring>

#include "tests/simulator/memory.h"
#include "tests/simulator/streams.h"

namespace pirogue::simulator {
namespace {

/// Pinned memory is mapped, so it is valid as either host or device memory.
MemorySpace check_operand(const void* data, size_t bytes, cudaMemcpyKind kind,
                          cudaMemcpyKind with_only_this_on_device) {
  const MemorySpace space = space_of(data);
  const bool is_said_on_device = kind == cudaMemcpyDeviceToDevice || kind == with_only_this_on_device;
  require(kind == cudaMemcpyDefault || space != (is_said_on_device ? MemorySpace::kPageable : MemorySpace::kDevice),
          cudaErrorInvalidValue, "{} is not on the {}", data, is_said_on_device ? "device" : "host");
  require(space == MemorySpace::kPageable ? data != nullptr : is_allocated(data, bytes), cudaErrorInvalidValue,
          "{} bytes at {} are not in one allocation", bytes, data);
  return space;
}

void copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, Stream& stream, bool is_async) {
  require(kind <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection, "unknown direction");
  if (bytes == 0) return;
  const MemorySpace target = check_operand(to, bytes, kind, cudaMemcpyHostToDevice);
  const MemorySpace source = check_operand(from, bytes, kind, cudaMemcpyDeviceToHost);
  require(!overlap(to, bytes, from, bytes), cudaErrorInvalidValue, "the two sides overlap");
  if (source == MemorySpace::kPageable || target == MemorySpace::kPageable) {
    stream.refuse_in_capture("pageable memory is copied");
  }
  if ((source == MemorySpace::kDevice) != (target == MemorySpace::kDevice)) {
    log_call(fmt::format("{} {}", target == MemorySpace::kDevice ? "upload" : "download", bytes));
  }

  std::string staged(static_cast<const char*>(from), source == MemorySpace::kPageable ? bytes : 0);
  stream.submit([=, staged = std::move(staged)] {
    if (source != MemorySpace::kPageable) touch(from, bytes);
    if (target != MemorySpace::kPageable) touch(to, bytes);
    std::memcpy(to, source == MemorySpace::kPageable ? staged.data() : from, bytes);
  });
  // Even cudaMemcpy returns before the bytes reach the device, unless they come from pinned memory.
  const bool blocks = !is_async && (target == MemorySpace::kPinned || source == MemorySpace::kPinned);
  if (blocks || target == MemorySpace::kPageable) stream.finish();
}

}  // namespace

extern "C" {

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return serve([&] {
    require_no_capture();
    copy(to, from, bytes, kind, stream_of(nullptr), false);
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return serve([&] { copy(to, from, bytes, kind, stream_of(stream), true); });
}

cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t stream) {
  return serve([&] {
    if (bytes == 0) return;
    require(is_allocated(data, bytes), cudaErrorInvalidValue, "{} bytes at {} are not in one allocation", bytes, data);
    stream_of(stream).submit([=] {
      touch(data, bytes);
      std::memset(data, value, bytes);
    });
  });
}

}  // extern "C"
}  // namespace pirogue::simulator
