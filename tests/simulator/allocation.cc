// The runtime's calls that allocate and free.

#include "tests/simulator/memory.h"
#include "tests/simulator/streams.h"

namespace pirogue::simulator {
namespace {

struct Pool {
  static constexpr cudaError_t kBadHandle = cudaErrorInvalidValue;
};

Allocation& allocate(size_t bytes, MemorySpace space) {
  Allocation* allocation = reserve(bytes, space);
  if (!allocation) {
    finish_all_streams();  // A real pool would reuse what is waiting to be freed.
    allocation = reserve(bytes, space);
  }
  require(allocation != nullptr, cudaErrorMemoryAllocation, "there is no room for {} bytes", bytes);
  if (space == MemorySpace::kDevice) log_call(fmt::format("allocate {}", bytes));
  return *allocation;
}

void allocate_now(void** data, size_t bytes, MemorySpace space) {
  require_no_capture();
  *data = nullptr;
  if (bytes == 0) return;
  Allocation& allocation = allocate(bytes, space);
  const DeviceAccess access;
  make_ready(allocation);
  *data = allocation.data;
}

void free_now(void* data, MemorySpace space) {
  require_no_capture();
  if (!data) return;
  const Allocation& allocation = allocation_at(data, space);
  if (!allocation.is_pooled) finish_all_streams();
  const DeviceAccess access;
  release(allocation);
}

void require_no_memory_node(Stream& stream) {
  stream.refuse_in_capture("memory nodes are not allowed in a conditional body, and not simulated in other graphs");
  require_no_capture();
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** data, size_t bytes) {
  return serve([&] { allocate_now(data, bytes, MemorySpace::kDevice); });
}

cudaError_t cudaHostAlloc(void** data, size_t bytes, unsigned flags) {
  return serve([&] {
    require(flags < 2 * cudaHostAllocWriteCombined, cudaErrorInvalidValue, "unknown flags");
    allocate_now(data, bytes, MemorySpace::kPinned);
  });
}

cudaError_t cudaFree(void* data) {
  return serve([&] { free_now(data, MemorySpace::kDevice); });
}

cudaError_t cudaFreeHost(void* data) {
  return serve([&] { free_now(data, MemorySpace::kPinned); });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return serve([&] { *free = free_bytes(), *total = total_bytes(); });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return serve([&] {
    require(properties->allocType == cudaMemAllocationTypePinned &&
                properties->location.type == cudaMemLocationTypeDevice && properties->location.id == 0,
            cudaErrorInvalidValue, "a pool must be of the pinned type, and on device 0");
    create<Pool>(pool);
    log_call(fmt::format("pool {}", properties->maxSize));
  });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return serve([&] {
    find<Pool>(pool);
    require(value && attribute != cudaMemPoolAttrReservedMemCurrent && attribute != cudaMemPoolAttrUsedMemCurrent,
            cudaErrorInvalidValue, "this attribute cannot be set");
  });
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t /*bytes_to_keep*/) {
  return serve([&] { find<Pool>(pool); });
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  return serve([&] { destroy<Pool>(pool); });
}

cudaError_t cudaMallocFromPoolAsync(void** data, size_t bytes, cudaMemPool_t pool, cudaStream_t handle) {
  return serve([&] {
    find<Pool>(pool);
    Stream& stream = stream_of(handle);
    require_no_memory_node(stream);
    *data = nullptr;
    if (bytes == 0) return;
    Allocation& allocation = allocate(bytes, MemorySpace::kDevice);
    allocation.is_pooled = true;
    *data = allocation.data;
    stream.submit([&allocation] { make_ready(allocation); });
  });
}

cudaError_t cudaFreeAsync(void* data, cudaStream_t handle) {
  return serve([&] {
    Stream& stream = stream_of(handle);
    require_no_memory_node(stream);
    if (!data) return;
    Allocation& allocation = allocation_at(data, MemorySpace::kDevice);
    allocation.is_freed = true;
    stream.submit([&allocation] { release(allocation); });
  });
}

}  // extern "C"
}  // namespace pirogue::simulator
