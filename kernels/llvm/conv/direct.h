#pragma once

#include "kernels/llvm/conv/windows.h"

namespace pirogue::jit {

/// A convolution as an implicit GEMM for each group: each row of A is the window of one output pixel.
class DirectConv {
 public:
  /// With `is_planar`, the input has its channels first.
  DirectConv(const Weight& filter, const Epilogue& epilogue, bool is_planar = false, int64_t groups = 1);

  /// Its K runs over the taps, and then over the channels.
  const PackedGemm& gemm() const { return gemm_; }
  Launch prepare(const ConvShape& shape) const;
  /// Computes only some pixels, which are numbered through the batch. It allocates its own scratch memory.
  void compute(const Call& call, const ConvShape& shape, const std::vector<Range>& pixels) const;

 private:
  Windows windows_of(const ConvShape& shape, int64_t block_rows) const;
  void compute_block(const Call& call, const Windows& windows, Range pixels, Range panels) const;

  PackedGemm gemm_;
  bool is_planar_;
  int64_t groups_;
};

}  // namespace pirogue::jit
