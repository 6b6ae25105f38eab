#include <array>

#include "dialects/expr/expr.h"
#include "dialects/tensor/definitions.h"
#include "dialects/tensor/ops.h"

namespace pirogue::tensor {
namespace {

void infer_attention(Inference& c) {
  const DType dtype = same_dtype(c, 0, c.op().operands().size());
  for (size_t i = 0; i < c.op().operands().size(); ++i) {
    if (!float_tensor(c, i).has_rank()) return c.add_result(Type::unranked(dtype));
    if (i < 3 && c.tensor(i).rank() < 2) fail("operand {} must have two axes or more, found {}", i, c.tensor(i));
  }
  const Type &queries = c.tensor(0), &keys = c.tensor(1), &values = c.tensor(2);
  const auto with_last = [](Dims dims, const Dim& rows, const Dim& columns) {
    dims[dims.size() - 2] = rows;
    dims.back() = columns;
    return dims;
  };
  const auto broadcast = [&](const Dims& a, const Dims& b) {
    return expr::broadcast_type(std::array{queries.with_dims(a), queries.with_dims(b)}, dtype).dims();
  };
  if (provably_different(queries.dim(-1), keys.dim(-1))) fail("{} and {} differ in width", queries, keys);
  Dims scores = broadcast(with_last(queries.dims(), queries.dim(-2), 1), with_last(keys.dims(), 1, keys.dim(-2)));
  if (c.op().operands().size() > 3) scores = broadcast(scores, c.tensor(3).dims());
  if (provably_different(scores.back(), values.dim(-2))) fail("{} keys do not match {}", scores.back(), values);
  scores.back() = 1;
  c.add_result(Type::tensor(dtype, broadcast(scores, with_last(values.dims(), 1, values.dim(-1)))));
}

Values expand_attention(Builder& b, const Operation& op) {
  const Terms x = terms_of(b, op.operands());
  const Term scores = matmul(x[0], x[1], true) * op.attr(kScaleAttr);
  const Term weights = (x.size() > 3 ? scores + x[3] : scores).apply(kSoftmaxOp);
  return {matmul(op.attr(kDropsNanAttr) ? select(is_nan(weights), 0, weights) : weights, x[2])};
}

}  // namespace

void add_attention_op(Dialect& dialect) {
  // queries, keys, values, and perhaps a bias: softmax(scale * queries @ transpose(keys) + bias) @ values.
  // With `drops_nan`, a query whose weights are NaN, as when it may see no key, gives zeros.
  dialect.ops.push_back({.name = kAttentionOp,
                         .operands = {3, 4},
                         .attrs = {{kScaleAttr, 1.0}, {kDropsNanAttr, false}},
                         .infer = infer_attention,
                         .expand = expand_attention,
                         .is_sensitive = always});
}

}  // namespace pirogue::tensor
