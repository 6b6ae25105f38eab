#pragma once

#include "kernels/mpi/bucket.h"

namespace pirogue::mpi {

/// A bucket that MPI averages. MPI has no half types, so those are sent as f32.
class HostBucket : public Bucket {
  std::function<void()> pack(Stream* stream, DType dtype, const Ints& counts, const Call& call) override;
  void unpack(Stream* stream, DType dtype, const Ints& counts, const Call& call) override;

  Tensor elements_;
};

}  // namespace pirogue::mpi
