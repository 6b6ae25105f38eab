#pragma once

#include <functional>
#include <future>

#include "kernels/ranks.h"

/// Data-parallel training: each process runs the same program on inputs of its own, and they average the gradients.
namespace pirogue::mpi {

/// The processes that `mpirun` started. Open MPI makes progress only while a thread is inside it, so a dedicated
/// communication thread runs all the collectives.
class Job : public Ranks {
 public:
  /// The first call waits for the other ranks. The job ends with the process.
  static Job& get();

  virtual int size() const = 0;
  /// Queues `exchange` on that thread. It runs once every rank has queued one with the same `purpose`. It must own all
  /// the memory that it uses, since the caller may never wait for it.
  virtual std::future<void> start(std::string purpose, std::function<void()> exchange) = 0;
  /// An in-place all-reduce of f32 or f64. Call it only from an exchange.
  virtual void sum(const Tensor& tensor) = 0;
};

}  // namespace pirogue::mpi
