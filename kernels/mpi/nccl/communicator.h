#pragma once

#include <memory>

#include "support/tensor.h"

namespace pirogue::mpi::nccl {

std::shared_ptr<std::byte> allocate_on_gpu(size_t bytes);

/// The GPUs of all the ranks, with a stream of their own.
class Communicator {
 public:
  /// The first call waits for the other ranks.
  static const Communicator& get();

  /// For an exchange: replaces elements on the GPU by their means, and waits for that.
  void average(const Tensor& elements) const;

 private:
  struct Handles;
  Communicator();

  std::shared_ptr<Handles> handles_;
};

}  // namespace pirogue::mpi::nccl
