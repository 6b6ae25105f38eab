#pragma once

#include "kernels/llvm/gemm/epilogue.h"
#include "kernels/llvm/jit/kernel_builder.h"

namespace pirogue::jit {

/// The last buffers of every microkernel that has an epilogue.
struct EpilogueBuffers {
  /// As `pack_parameters` lays them out.
  const float* parameters;
  Epilogue::Target target;
};

/// The epilogue's parameters, one after another, each with an element for each of `channels`. One that has fewer
/// repeats. A whole vector may be read from any of them.
Tensor pack_parameters(const Epilogue& epilogue, int64_t channels);

/// Builds the end of a microkernel: applies an epilogue to vectors of accumulators, and stores them.
class EpilogueWriter {
 public:
  /// Declares the `EpilogueBuffers`.
  EpilogueWriter(KernelBuilder& b, const Epilogue& epilogue, DType result_dtype);

  /// Those of the vector that begins at `channel`, out of so many.
  Scalars load_parameters(Scalar channel, Scalar channels) const;
  void store(Scalar accumulator, Scalars parameters, Scalar at, const ActiveLanes& active) const;
  /// Prefetches the result and the residuals.
  void prefetch(Scalar at) const;

 private:
  KernelBuilder& b_;
  const Epilogue& epilogue_;
  Value *parameters_, *result_;
  Values residuals_;
};

}  // namespace pirogue::jit
