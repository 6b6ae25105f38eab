#pragma once

#include <mutex>

#include "kernels/onednn/primitive.h"

namespace pirogue::onednn {

/// The weights of a primitive. Constant ones are packed once for each layout that a primitive asks for, and shared by
/// every shape and thread; any others are reordered on each run.
class PackedWeights {
 public:
  explicit PackedWeights(const Value* weights) : constant_(weights->constant()) {}

  bool is_constant() const { return constant_ != nullptr; }
  /// Passes them as `DNNL_ARG_WEIGHTS`. If they are not constant, they are the call's second input.
  void bind(BoundPrimitive& primitive, const Desc& stored, const Desc& wanted);

 private:
  /// For constant ones. It lives as long as this does.
  dnnl::memory packed_as(const Desc& stored, const Desc& wanted);

  const Weight* constant_;
  std::mutex mutex_;
  std::vector<std::pair<Desc, Tensor>> packed_;
};

}  // namespace pirogue::onednn
