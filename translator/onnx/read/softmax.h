#pragma once

#include "dialects/tensor/ops.h"
#include "dialects/tensor/term.h"

namespace pirogue::onnx::reading {

inline tensor::Term softmax(const tensor::Term& x, int64_t axis) {
  return x.apply(tensor::kSoftmaxOp, {}, {{kAxisAttr, axis}});
}

inline tensor::Term log_softmax(const tensor::Term& x, int64_t axis) {
  const tensor::Term shifted = x.widened() - x.widened().reduce(Reduction::Max, {axis});
  return x.like(shifted - log(exp(shifted).reduce(Reduction::Sum, {axis})));
}

}  // namespace pirogue::onnx::reading
