#include "dialects/tensor/matmul.h"

#include "dialects/expr/expr.h"
#include "dialects/tensor/definitions.h"
#include "dialects/tensor/op_views.h"
#include "dialects/tensor/ops.h"

namespace pirogue::tensor {
namespace {

Dims batch_of(const Type& x) { return {x.dims().begin(), x.dims().end() - std::min<int64_t>(x.rank(), 2)}; }

void infer_matmul(Inference& c) {
  const DType dtype = same_dtype(c, 0, 2);
  const Type &left = c.tensor(0), &right = c.tensor(1);
  if (dtype == DType::Bool) fail("does not take bool");
  if (!left.has_rank() || !right.has_rank()) return c.add_result(Type::unranked(dtype));
  c.add_result(Type::tensor(dtype, matmul_shape(c.op(), left, right).result_dims(left, right)));
}

/// The operand of `value`, if that transposes the last two axes.
Value* swapped_matrices(const Value* value) {
  const auto transpose = TransposeOp::producer_of(value);
  if (!transpose || !is_matrices(transpose.input())) return nullptr;
  Ints swap = iota(0, transpose.input()->type().rank());
  std::swap(swap.back(), swap[swap.size() - 2]);
  return transpose.perm() == swap ? transpose.input() : nullptr;
}

Term gemm(const Term& left, bool left_transposed, const Term& right, bool right_transposed) {
  return left.apply(kMatmulOp, {right},
                    {{kTransposeLeftAttr, left_transposed}, {kTransposeRightAttr, right_transposed}});
}

// matmul(transpose(a), b) => matmul(a, b) {transpose_left}, and so on the right.
bool simplify_matmul(Rewriter& b, Operation& op) {
  const auto matmul = MatmulOp::cast(op);
  // The kernels for constant weights need contiguous rows.
  Value* left = matmul.right()->constant() ? nullptr : swapped_matrices(matmul.left());
  Value* right = swapped_matrices(matmul.right());
  return (left || right) &&
         b.replace(gemm({b, left ? left : matmul.left()}, matmul.transpose_left() != (left != nullptr),
                        {b, right ? right : matmul.right()}, matmul.transpose_right() != (right != nullptr)));
}

/// A vector becomes a row or a column.
Term as_matrices(const Term& x, bool is_row) {
  if (x.type().has_rank()) return x.rank() > 1 ? x : x.unsqueeze({is_row ? 0 : 1});
  const Term one_if_vector = x.integer(1).broadcast({max(2 - x.shape().size(0), 0)});
  return is_row ? x.reshape({one_if_vector, x.shape()}) : x.reshape({x.shape(), one_if_vector});
}

Values matmul_gradient(const Backward& g) {
  const bool left_transposed = g.attr(kTransposeLeftAttr), right_transposed = g.attr(kTransposeRightAttr);
  Term left = as_matrices(g.x(0), !left_transposed), dy = g.dy();
  const Term right = as_matrices(g.x(1), right_transposed);
  if (!g.y().type().has_rank()) {
    dy = dy.reshape({gemm(left, left_transposed, right, right_transposed).shape()});
  } else {
    if (g.x(1).rank() == 1) dy = dy.unsqueeze({-1});
    if (g.x(0).rank() == 1) dy = dy.unsqueeze({-2});
  }
  const Term of_left = sum_to(
      left_transposed ? gemm(right, right_transposed, dy, true) : gemm(dy, false, right, !right_transposed), left);
  // The gradient of a weight is one matmul over all rows, and not a sum of one for each batch.
  if (dy.type().has_rank() && right.rank() == 2 && !left_transposed) {
    left = left.flatten(0, -2);
    dy = dy.flatten(0, -2);
  }
  const Term of_right =
      sum_to(right_transposed ? gemm(dy, true, left, left_transposed) : gemm(left, !left_transposed, dy, false), right);
  return {of_left.reshape({g.x(0).shape()}), of_right.reshape({g.x(1).shape()})};
}

Dim count_multiplications(const Operation& op, const Type& left, const Type& right, const Type& result) {
  return product(result.dims()) * matmul_shape(op, left, right).depth;
}

}  // namespace

Dims MatmulShape::result_dims(const Type& left, const Type& right) const {
  Dims dims = batch;
  if (left.rank() > 1) dims.push_back(rows);
  if (right.rank() > 1) dims.push_back(columns);
  return dims;
}

MatmulShape matmul_shape(const Operation& op, const Type& left, const Type& right) {
  if (left.rank() == 0 || right.rank() == 0) fail("cannot multiply {} by {}", left, right);
  MatmulShape shape{.left_batch = batch_of(left),
                    .right_batch = batch_of(right),
                    .left_transposed = left.rank() > 1 && op.is(kMatmulOp) && op.attr(kTransposeLeftAttr),
                    .right_transposed = right.rank() > 1 && op.is(kMatmulOp) && op.attr(kTransposeRightAttr)};
  shape.rows = left.rank() == 1 ? 1 : left.dim(shape.left_transposed ? -1 : -2);
  shape.columns = right.rank() == 1 ? 1 : right.dim(shape.right_transposed ? -2 : -1);
  shape.depth = right.dim(right.rank() == 1 || shape.right_transposed ? -1 : -2);
  if (provably_different(shape.depth, left.dim(shape.left_transposed ? -2 : -1))) {
    fail("cannot multiply {} by {}", left, right);
  }
  shape.batch = expr::broadcast_type(std::array{left.with_dims(shape.left_batch), left.with_dims(shape.right_batch)},
                                     left.dtype())
                    .dims();
  return shape;
}

void add_matmul_op(Dialect& dialect) {
  dialect.ops.push_back({.name = kMatmulOp,
                         .operands = 2,
                         .attrs = {{kTransposeLeftAttr, false}, {kTransposeRightAttr, false}},
                         .traits = Trait::Product,
                         .infer = infer_matmul,
                         .simplify = simplify_matmul,
                         .gradient = gradient_by<matmul_gradient>,
                         .multiplications = count_multiplications,
                         .operand_names = {"left", "right"},
                         .summary = "NumPy's `matmul`. Each attribute swaps the last two axes of its operand first."});
}

}  // namespace pirogue::tensor
