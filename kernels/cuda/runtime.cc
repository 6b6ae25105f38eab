#include "kernels/cuda/runtime.h"

#include <algorithm>

namespace pirogue::cuda {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20;

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

int attribute(cudaDeviceAttr name) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, name, 0), "ask the GPU what it is");
  return value;
}

cudaMemPool_t create_pool() {
  size_t free_bytes = 0;
  cudaMemPoolProps properties = {};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  check(cudaMemGetInfo(&free_bytes, &properties.maxSize), "ask the GPU for its memory");
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties), "create a memory pool");
  // Otherwise the pool releases free memory at every synchronisation. It is trimmed when a call ends.
  uint64_t kept = UINT64_MAX;
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept), "create a memory pool");
  return pool;
}

}  // namespace

void check(cudaError_t status, std::string_view what) {
  if (status == cudaSuccess) return;
  // Clear the error, or cuDNN and cuBLASLt would report it as their own.
  cudaGetLastError();
  fail("cannot {}: {}", what, cudaGetErrorString(status));
}

void require_gpu() {
  int driver = 0, count = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    fail("cannot use cuda: no NVIDIA driver is installed");
  }
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) {
    fail("cannot use cuda: the NVIDIA driver finds no GPU");
  }
  if (status == cudaErrorInsufficientDriver) {
    fail("cannot use cuda: the NVIDIA driver is for CUDA {}, and this build needs {}", version_text(driver),
         version_text(CUDART_VERSION));
  }
  check(status, "use cuda");
  require_first_gpu_current();
}

void require_first_gpu_current() {
  int current = 0;
  check(cudaGetDevice(&current), "use cuda");
  if (current != 0) {
    fail("cannot use cuda: this thread's current GPU is {}, and not 0; choose one with CUDA_VISIBLE_DEVICES", current);
  }
}

int compute_capability() {
  return 10 * attribute(cudaDevAttrComputeCapabilityMajor) + attribute(cudaDevAttrComputeCapabilityMinor);
}

OwnedStream create_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return OwnedStream(stream);
}

cudaMemPool_t shared_pool() {
  require_first_gpu_current();
  static cudaMemPool_t pool = create_pool();
  return pool;
}

void check_allocation(cudaError_t status, size_t bytes) {
  if (status != cudaErrorMemoryAllocation) return check(status, "allocate GPU memory");
  cudaGetLastError();
  fail("out of GPU memory: {} MiB more are needed", (bytes + kMebibyte - 1) / kMebibyte);
}

std::shared_ptr<std::byte> upload(const Tensor& tensor) {
  void* address = nullptr;
  check_allocation(cudaMalloc(&address, std::max<size_t>(tensor.byte_size(), 1)), tensor.byte_size());
  std::shared_ptr<std::byte> memory(static_cast<std::byte*>(address), cudaFree);
  check(cudaMemcpy(address, tensor.data(), tensor.byte_size(), cudaMemcpyHostToDevice), "upload a constant");
  // cudaMemcpy returns once the bytes are staged, and non-blocking streams do not wait for the default stream.
  check(cudaStreamSynchronize(nullptr), "upload a constant");
  return memory;
}

}  // namespace pirogue::cuda
