#pragma once

namespace pirogue::mpi {

/// Narrows CUDA_VISIBLE_DEVICES to the GPU for this process's local rank, unless it already names just one. Has no
/// effect once CUDA is initialised.
void take_local_gpu();

}  // namespace pirogue::mpi
