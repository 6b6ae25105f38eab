#include "dialects/tensor/definitions.h"
#include "dialects/tensor/ops.h"

namespace pirogue::tensor {
namespace {

void infer_inverse(Inference& c) {
  const Type& x = float_tensor(c, 0);
  if (x.has_rank() && (x.rank() < 2 || provably_different(x.dim(-1), x.dim(-2)))) {
    fail("takes square matrices, found {}", x);
  }
  c.add_result(x);
}

Values inverse_gradient(const Backward& g) {
  return {-matmul(g.y().apply(kMatmulOp, {g.dy()}, {{kTransposeLeftAttr, true}}), g.y(), true)};
}

}  // namespace

void add_linear_algebra_ops(Dialect& dialect) {
  dialect.ops.push_back({.name = kInverseOp,
                         .operands = 1,
                         .infer = infer_inverse,
                         .gradient = gradient_by<inverse_gradient>,
                         .is_sensitive = always,
                         .operand_names = {"x"},
                         .summary = "Inverts each matrix on the last two axes. A singular one is an error."});
}

}  // namespace pirogue::tensor
