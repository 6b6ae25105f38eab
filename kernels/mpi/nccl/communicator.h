#pragma once

#include <memory>

#include "support/tensor.h"

namespace pirogue::mpi::nccl {

std::shared_ptr<std::byte> allocate_on_gpu(size_t bytes);

/// An NCCL communicator over all ranks, with its own stream.
class Communicator {
 public:
  /// The first call waits for the other ranks.
  static const Communicator& get();

  /// A blocking in-place mean over the ranks, in device memory. Call it only from an exchange.
  void average(const Tensor& elements) const;

 private:
  struct Handles;
  Communicator();

  std::shared_ptr<Handles> handles_;
};

}  // namespace pirogue::mpi::nccl
