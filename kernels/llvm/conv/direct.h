#pragma once

#include "kernels/llvm/conv/windows.h"

namespace pirogue::jit {

/// A 2-D convolution without groups, as an implicit GEMM: each row of A is the window of one output pixel.
class DirectConv {
 public:
  /// With `is_planar`, the input has its channels first.
  DirectConv(const Weight& filter, const Epilogue& epilogue, bool is_planar);

  Launch prepare(const ConvShape& shape) const;
  /// Computes only some pixels, which are numbered through the batch. It allocates its own scratch memory.
  void compute(const Call& call, const ConvShape& shape, const std::vector<Range>& pixels) const;

 private:
  void compute_block(const Call& call, const Windows& windows, Range pixels, Range panels) const;

  PackedGemm gemm_;
  bool is_planar_;
};

}  // namespace pirogue::jit
