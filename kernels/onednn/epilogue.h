#pragma once

#include <optional>

#include "kernels/onednn/primitive.h"

namespace pirogue::onednn {

/// A `tensor::Epilogue` as a primitive's bias and post-ops: activations, scalar scales and shifts, and residual
/// additions.
class Epilogue {
 public:
  /// `root` and its epilogue.
  static std::vector<Operation*> claim(Operation& root);

  explicit Epilogue(const Site& site);

  bool has_bias() const { return bias_.has_data(); }
  /// Whether every residual has the result's shape in this call too.
  bool fits(const Signature& signature) const;
  dnnl::primitive_attr attributes(const Desc& result) const;
  /// `result` begins at element `first` of the whole.
  void bind(BoundPrimitive& primitive, const Desc& bias, const Desc& result, int64_t first = 0) const;

  struct Step {
    dnnl::algorithm algorithm;
    float alpha = 0, beta = 0;
    const Value* residual = nullptr;
    size_t input = 0;
  };

 private:
  Tensor bias_;
  std::vector<Step> steps_;
};

}  // namespace pirogue::onednn
