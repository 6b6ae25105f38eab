#pragma once

#include <optional>

#include "kernels/kernel.h"

namespace pirogue::cuda {

/// A `tensor::Epilogue` that cuDNN or cuBLASLt applies: a bias, a residual and the tanh approximation of GELU, in that
/// order, each optional. Not ReLU: neither library promises that it propagates NaN.
class Epilogue {
 public:
  /// What a library's kernels can do.
  struct Abilities {
    bool needs_bias = false, has_gelu = false;
  };

  /// `root` and its epilogue. Only `root`, if the epilogue has no GELU and more element-wise ops follow: their fusion
  /// then applies it at no cost.
  static std::vector<Operation*> claim(Operation& root, Abilities abilities);

  explicit Epilogue(const Site& site);

  bool is_empty() const { return !generated_; }
  /// Indices into the site's inputs.
  std::optional<size_t> bias() const { return bias_; }
  std::optional<size_t> residual() const { return residual_; }
  bool has_gelu() const { return has_gelu_; }
  /// Whether the residual has the shape of the root's result in this call too.
  bool fits(const Signature& signature) const;

  /// Runs `root`, then the epilogue as a generated kernel, for shapes on which the library cannot fuse it.
  Launch after(Launch root, const Signature& signature) const;

 private:
  const Value* root_result_;
  std::optional<size_t> bias_, residual_;
  bool has_gelu_ = false;
  Kernel generated_;
};

/// Rounds up to the alignment that cuDNN and cuBLASLt need.
constexpr size_t whole_blocks(size_t bytes) { return (bytes + 255) / 256 * 256; }

}  // namespace pirogue::cuda
