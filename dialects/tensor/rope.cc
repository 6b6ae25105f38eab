// Rotary position embedding.

#include "dialects/tensor/definitions.h"

namespace pirogue::tensor {
namespace {

void infer_rope(Inference& c) {
  const Type& x = float_tensor(c, 0);
  if (x.has_rank() && provably_different(x.dim(-1) / 2 * 2, x.dim(-1))) fail("the rows of {} do not form pairs", x);
  const Type result = broadcast_operands(c, same_dtype(c, 0, c.operand_count()));
  for (size_t i = 1; x.has_rank() && i < c.operand_count(); ++i) {
    const Type& table = c.tensor(i);
    if (table.has_rank() && provably_different(table.dim(-1), x.dim(-1))) fail("{} and {} differ in width", x, table);
  }
  c.add_result(result);
}

Values expand_rope(Builder& b, const Operation& op) {
  const Terms operands = terms_of(b, op.operands());
  const Term x = operands[0].widened(), width = x.size(-1), half = width / 2, columns = x.places(-1);
  const bool is_interleaved = op.attr(kInterleavedAttr);
  const Term is_first = is_interleaved ? columns % 2 == 0 : columns < half;
  const Term distance = is_interleaved ? x.integer(1) : half;
  const Term partners = x.take(select(is_first, columns + distance, columns - distance), -1);
  return {operands[0].like(x * operands[1].widened() + select(is_first, -partners, partners) * operands[2].widened())};
}

}  // namespace

void add_rope_op(Dialect& dialect) {
  dialect.ops.push_back(
      {.name = kRopeOp,
       .operands = 3,
       .attrs = {{kInterleavedAttr, false}},
       .infer = infer_rope,
       .expand = expand_rope,
       .operand_names = {"x", "cos", "sin"},
       .summary =
           "`x * cos + r * sin`, where `r` has (-b, a) for each pair (a, b) on the last axis of `x`. A pair is "
           "one element of each half, or with `interleaved` two neighbours. `cos` and `sin` are as wide as `x`."});
}

}  // namespace pirogue::tensor
