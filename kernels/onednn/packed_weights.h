#pragma once

#include <mutex>

#include "kernels/onednn/primitive.h"

namespace pirogue::onednn {

/// The weights of a primitive. Constant ones are packed once for each layout that a primitive asks for, and shared by
/// every shape and thread; any others are reordered on each run.
class PackedWeights {
 public:
  /// With `swaps_gates`, the constant is a GRU's, and is packed as `with_gates_swapped` gives it.
  explicit PackedWeights(const Value* weights, bool swaps_gates = false)
      : constant_(weights->constant()), swaps_gates_(swaps_gates) {}

  bool is_constant() const { return constant_ != nullptr; }
  /// Passes them as `DNNL_ARG_WEIGHTS`. If they are not constant, they are the call's second input.
  void bind(BoundPrimitive& primitive, const Desc& stored, const Desc& wanted);
  /// For constant ones. It lives as long as this does.
  dnnl::memory packed_as(const Desc& stored, const Desc& wanted);

 private:
  const Weight* constant_;
  bool swaps_gates_;
  std::mutex mutex_;
  std::vector<std::pair<Desc, Tensor>> packed_;
};

/// A copy with its first two thirds swapped: in oneDNN, a GRU's update gate comes before its reset gate.
Tensor with_gates_swapped(const Tensor& gates);

}  // namespace pirogue::onednn
