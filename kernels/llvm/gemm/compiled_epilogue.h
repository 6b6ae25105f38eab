#pragma once

#include "kernels/llvm/gemm/epilogue.h"
#include "kernels/llvm/jit/microkernel.h"
#include "kernels/partition.h"

namespace pirogue::jit {

/// Some rows of f32 that a microkernel has just left in L1.
struct Accumulators {
  const float* data;
  int64_t m, stride;
  /// Which row of C each one makes, and which of its columns they hold.
  const int64_t* c_rows;
  Range columns;
};

/// An epilogue as a microkernel of its own. A model then compiles each GEMM tile once and each epilogue once, and not
/// each pair of them.
class CompiledEpilogue {
 public:
  /// For a C of `n` columns; or if the parameters have more channels, for groups of `n`.
  CompiledEpilogue(Epilogue epilogue, int64_t n);

  const Epilogue& epilogue() const { return epilogue_; }

  /// Takes the parameters that are not constants from the inputs of a call. A copy has its own from then on.
  void read_variables(const Call& call);

  /// `c` points to column 0, which is `first_channel`. It prefetches C so many elements further on, since the hardware
  /// misses strided stores.
  void operator()(const Accumulators& from, const Epilogue::Target& c, int64_t ldc, int64_t prefetch_distance,
                  int64_t first_channel = 0) const;

 private:
  Epilogue epilogue_;
  int64_t channels_;
  Tensor parameters_;
  CompiledMicrokernel microkernel_;
};

Microkernel epilogue_microkernel(const Epilogue& epilogue);

}  // namespace pirogue::jit
