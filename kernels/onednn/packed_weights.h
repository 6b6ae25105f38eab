#pragma once

#include <mutex>

#include "kernels/onednn/primitive.h"

namespace pirogue::onednn {

/// A layer's second operand. A constant one is packed once for each layout that a primitive asks for, and shared
/// by every shape and thread; any other is reordered on each run.
class PackedWeights {
 public:
  explicit PackedWeights(const Site& site)
      : constant_(site.inputs[1]->constant()), loaded_(constant_ ? constant_->load() : Tensor()) {}

  bool is_constant() const { return constant_ != nullptr; }
  void bind(BoundPrimitive& primitive, const Desc& stored, const Desc& wanted);

 private:
  const Weight* constant_;
  Tensor loaded_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<std::byte>> storage_;
  std::vector<dnnl::memory> packed_;
};

}  // namespace pirogue::onednn
