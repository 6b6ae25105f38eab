#pragma once

#include "dialects/tensor/window.h"
#include "kernels/llvm/gemm/gemm.h"

namespace pirogue::jit {

/// A 3x3 convolution by Winograd's F(4x4, 3x3): for a block of patches, a transform of their windows, 36 products of
/// matrices, and a transform back. It mixes the pixels of a patch, so it leaves to a direct convolution each patch in
/// which one result could feel a pixel outside its own window.
class Winograd {
 public:
  /// Whether the channels repay the transforms, and the patches repay reading four times the weights.
  static bool pays(const tensor::Window& window);
  /// Whether a filter looks learnt. A mask, a count or a stencil gives exact results when it is summed directly.
  static bool is_safe_for(const Tensor& filter);

  /// Computes some pixels of the result, numbered through the batch. Each range lies in one line.
  using Direct = std::function<void(const Call&, const std::vector<Range>& pixels)>;

  /// `epilogue` must outlive it.
  Winograd(const Tensor& filter, const Epilogue& epilogue);

  Launch prepare(const tensor::Window& window, Direct direct) const;

 private:
  class Run;

  const Epilogue& epilogue_;
  int64_t inputs_, outputs_;
  float most_input_ = 0;
  Gemm gemm_;
  Tensor packed_, parameters_, zeros_;
  std::shared_ptr<const Code> window_transform_, patch_transform_;
};

}  // namespace pirogue::jit
