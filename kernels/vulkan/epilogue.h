#pragma once

#include "dialects/tensor/epilogue.h"
#include "kernels/kernel.h"
#include "kernels/vulkan/shader.h"

namespace pirogue::vulkan {

/// A `tensor::Epilogue` as a GLSL function, which a shader calls on each accumulator.
class Epilogue {
 public:
  /// `root` and its epilogue.
  static std::vector<Operation*> claim(Operation& root);

  explicit Epilogue(const Site& site);

  /// The indices of its operands in the site's inputs.
  const std::vector<size_t>& inputs() const { return inputs_; }
  /// Whether every full operand has the result's shape in this call too.
  bool fits(const Signature& signature) const;
  /// Gives `shader` a buffer for each of them, one for the result, and `void finish(float y, int at, int channel)`.
  void add_to(Shader& shader) const;

 private:
  tensor::Epilogue epilogue_;
  std::vector<size_t> inputs_;
};

}  // namespace pirogue::vulkan
