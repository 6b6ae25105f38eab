#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <type_traits>

#include "support/tensor.h"

/// The back ends for NVIDIA's GPUs: cuDNN, cuBLASLt, and kernels that NVRTC compiles.
namespace pirogue::cuda {

/// Fails with "cannot `what`" unless `status` is success.
void check(cudaError_t status, std::string_view what);

/// Fails, naming what is missing, unless there is a driver and a GPU.
void require_gpu();
/// Streams, memory and libraries all use the thread's current device, which the application may have changed.
void require_first_gpu_current();
/// For example, 90 for `sm_90`.
int compute_capability();

/// A `unique_ptr` deleter for a CUDA handle.
template <auto kDestroy>
struct Destroyer {
  void operator()(auto* handle) const { kDestroy(handle); }
};
template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;
OwnedStream create_stream();

/// One for the process, and no larger than the GPU, since a pool reserves address space for all that it may hold.
cudaMemPool_t shared_pool();
/// Fails with the size if `status` says that memory has run out.
void check_allocation(cudaError_t status, size_t bytes);
/// Copies to the device synchronously, so any stream may read the result.
std::shared_ptr<std::byte> upload(const Tensor& tensor);

}  // namespace pirogue::cuda
