#pragma once

#include "kernels/llvm/jit/kernel_builder.h"

namespace pirogue::jit {

/// The last buffers of a microkernel that may drop attention's weights.
struct DropoutBuffers {
  const int64_t* seed;
  /// The chance that a weight is kept, and what it is then multiplied by.
  const float* rates;
};

class DropoutWriter {
 public:
  /// Declares the `DropoutBuffers`.
  explicit DropoutWriter(KernelBuilder& b);

  /// For the vector of weights that begins at `index` of all the op's weights: 0 for each that is dropped.
  Scalar factors(Scalar index) const;

 private:
  KernelBuilder& b_;
  Scalar seed_ = b_.splat(b_.load(b_.buffer("seed", DType::I64), 0));
  Value* rates_ = b_.buffer("rates", DType::F32);
  Scalar chance_ = b_.splat(b_.load(rates_, 0)), factor_ = b_.splat(b_.load(rates_, 1));
};

}  // namespace pirogue::jit
