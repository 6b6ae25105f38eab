#pragma once

#include "kernels/llvm/conv/conv_shape.h"
#include "kernels/llvm/gemm/gemm.h"

namespace pirogue::jit {

/// A 3x3 convolution of stride 1 by Winograd's F(4x4, 3x3): for a block of tiles, the input transform, 36 GEMMs, and
/// the output transform. That mixes the pixels of a tile, so a direct convolution redoes each tile in which a result
/// could be affected by a pixel outside its own window.
class WinogradConv {
 public:
  /// Whether there are enough tiles to repay reading four times the weights.
  static bool is_profitable(const ConvShape& shape);
  /// Whether a filter looks learnt. A mask, a count or a stencil gives exact results when it is summed directly.
  static bool is_safe_for(const Tensor& filter);

  /// Computes some pixels of the result, numbered through the batch. Each range lies in one line.
  using Fallback = std::function<void(const Call&, const std::vector<Range>& pixels)>;

  WinogradConv(const Weight& filter, const Epilogue& epilogue);

  Launch prepare(const ConvShape& shape, Fallback fallback) const;

 private:
  class Run;

  Epilogue epilogue_;
  /// With N rounded up to whole vectors.
  Gemm gemm_;
  float input_limit_;
  Tensor packed_, parameters_;
  CompiledMicrokernel input_transform_, output_transform_;
};

}  // namespace pirogue::jit
