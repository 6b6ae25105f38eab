#include "kernels/mpi/nccl/communicator.h"

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <algorithm>

#include "kernels/mpi/job.h"

namespace pirogue::mpi::nccl {
namespace {

void check(cudaError_t status, std::string_view what) {
  if (status == cudaSuccess) return;
  // Clear the error, or NVIDIA's libraries would report it as their own.
  cudaGetLastError();
  fail("cannot {}: {}", what, cudaGetErrorString(status));
}

void check(ncclResult_t status, std::string_view what) {
  if (status != ncclSuccess) fail("cannot {}: {}: {}", what, ncclGetErrorString(status), ncclGetLastError(nullptr));
}

ncclDataType_t type_of(DType dtype) {
  if (is_half(dtype)) return dtype == DType::F16 ? ncclFloat16 : ncclBfloat16;
  return dtype == DType::F64 ? ncclFloat64 : ncclFloat32;
}

}  // namespace

std::shared_ptr<std::byte> allocate_on_gpu(size_t bytes) {
  void* address = nullptr;
  check(cudaMalloc(&address, std::max<size_t>(bytes, 1)), "allocate GPU memory for the gradients' exchange");
  return {static_cast<std::byte*>(address), cudaFree};
}

struct Communicator::Handles {
  ncclComm_t gpus = nullptr;
  cudaStream_t stream = nullptr;
};

Communicator::Communicator() : handles_(std::make_shared<Handles>()) {
  Job& job = Job::get();
  ncclUniqueId id = {};
  if (job.rank() == 0) check(ncclGetUniqueId(&id), "start NCCL");
  job.broadcast({{"NCCL's id", Tensor::borrowing(DType::U8, {sizeof id}, &id)}});
  check(ncclCommInitRank(&handles_->gpus, job.size(), id, job.rank()), "start NCCL");
  check(cudaStreamCreateWithFlags(&handles_->stream, cudaStreamNonBlocking), "create a stream");
}

const Communicator& Communicator::get() {
  // Leaked: destroying it would wait for ranks that may have exited.
  static const Communicator& communicator = *new Communicator;
  return communicator;
}

void Communicator::average(const Tensor& elements) const {
  constexpr std::string_view kWhat = "average the gradients between the GPUs";
  check(ncclAllReduce(elements.data(), elements.data(), elements.size(), type_of(elements.dtype()), ncclAvg,
                      handles_->gpus, handles_->stream),
        kWhat);
  check(cudaStreamSynchronize(handles_->stream), kWhat);
}

}  // namespace pirogue::mpi::nccl
