#pragma once

#include <optional>

#include "kernels/kernel.h"

namespace pirogue::cuda {

/// The ops after a convolution or a matmul that its library may apply on the way out: a bias, a residual and the
/// tanh form of GELU, in that order, each if it is there. Not ReLU: neither library promises that a NaN survives it.
class Epilogue {
 public:
  /// What a library's kernels can do.
  struct Abilities {
    bool needs_bias = false, has_gelu = false;
  };

  /// `layer` and its epilogue. Only `layer`, if more element-wise ops follow and the epilogue has no GELU: the kernel
  /// for those takes it in at no cost.
  static std::vector<Operation*> claim(Operation& layer, Abilities abilities);

  explicit Epilogue(const Site& site);

  bool is_empty() const { return !generated_; }
  /// Places among the site's inputs.
  std::optional<size_t> bias() const { return bias_; }
  std::optional<size_t> residual() const { return residual_; }
  bool has_gelu() const { return has_gelu_; }
  /// Whether the residual has the shape of the layer's result in this call too.
  bool fits(const Signature& signature) const;

  /// Applies the epilogue by a generated kernel, to what a launch of the bare layer gives.
  Launch after(Launch layer, const Signature& signature) const;

 private:
  const Value* layer_result_;
  std::optional<size_t> bias_, residual_;
  bool has_gelu_ = false;
  Kernel generated_;
};

/// cuDNN and cuBLASLt want their memory aligned so.
constexpr size_t whole_blocks(size_t bytes) { return (bytes + 255) / 256 * 256; }

}  // namespace pirogue::cuda
