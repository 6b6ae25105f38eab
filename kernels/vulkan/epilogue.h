#pragma once

#include "kernels/kernel.h"
#include "kernels/vulkan/shader.h"

namespace pirogue::vulkan {

/// The element-wise ops after a layer, which its shader applies to each result before it stores it.
class Epilogue {
 public:
  /// `layer` and its epilogue.
  static std::vector<Operation*> claim(Operation& layer);

  explicit Epilogue(const Site& site);

  /// The places among the site's inputs of what it reads.
  const std::vector<size_t>& inputs() const { return inputs_; }
  /// Whether they have the shapes in this call that their types promised.
  bool fits(const Signature& signature) const;
  /// Gives `shader` a buffer for each of them, one for the result, and `void finish(float y, int at, int channel)`.
  void add_to(Shader& shader) const;

 private:
  /// What an operand has an element for.
  enum class Extent : uint8_t { All, EachChannel, EachElement };

  const Site site_;
  std::vector<size_t> inputs_;
  std::vector<Extent> extents_;
};

}  // namespace pirogue::vulkan
