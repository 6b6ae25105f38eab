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

/// For each vector of `channels`, that of each of the epilogue's parameters. If the epilogue has fewer channels, they
/// repeat. `overlaps` is `PanelLayout`'s.
Tensor pack_parameters(const Epilogue& epilogue, int64_t channels, bool overlaps = false);

/// Builds the end of a microkernel: applies an epilogue to vectors of accumulators, and stores them.
class EpilogueWriter {
 public:
  /// Declares the `EpilogueBuffers`.
  EpilogueWriter(KernelBuilder& b, const Epilogue& epilogue, DType result_dtype);

  /// Those of the vector that begins at `channel`.
  Scalars load_parameters(Scalar channel) const;
  void store(Scalar accumulator, Scalars parameters, Scalar at, const ActiveLanes& active) const;
  /// Prefetches so many elements of the result and the residuals.
  void prefetch(Scalar at, int64_t count) const;

 private:
  KernelBuilder& b_;
  const Epilogue& epilogue_;
  Value *parameters_, *result_;
  Values residuals_;
};

}  // namespace pirogue::jit
