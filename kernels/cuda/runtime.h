#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <type_traits>

#include "support/tensor.h"

/// The back ends for NVIDIA's GPUs: cuDNN, cuBLASLt, and kernels that NVRTC compiles.
namespace pirogue::cuda {

/// Fails, saying what could not be done, unless `status` is success.
void check(cudaError_t status, std::string_view what);

/// Fails, naming what is missing, unless there is a driver and a GPU.
void require_gpu();
/// Streams, memory and the libraries all go by the thread's current GPU, which the program around may have changed.
void require_first_gpu_current();
/// Of the GPU: 90 for `sm_90`.
int compute_capability();

/// Owns one of NVIDIA's handles, which `kDestroy` lets go of.
template <auto kDestroy>
struct Destroyer {
  void operator()(auto* handle) const { kDestroy(handle); }
};
template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;
OwnedStream create_stream();

/// Fails with the size if `status` says that memory has run out.
void check_allocation(cudaError_t status, size_t bytes);
/// A copy that any stream may read.
std::shared_ptr<std::byte> upload(const Tensor& tensor);

}  // namespace pirogue::cuda
