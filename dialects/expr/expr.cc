#include "dialects/expr/expr.h"

#include "dialects/expr/definitions.h"
#include "dialects/expr/ops.h"
#include "dialects/expr/scalar.h"
#include "dialects/expr/transforms/legalize.h"
#include "dialects/expr/transforms/simplify.h"
#include "pir/program.h"
#include "support/text.h"

namespace pirogue::expr {

int64_t lanes_of(const Value* value) { return value->type().is_scalar() ? 0 : value->type().dim(0).value(); }

Type lane_type(DType dtype, int64_t lanes) { return lanes == 0 ? Type::scalar(dtype) : Type::tensor(dtype, {lanes}); }

Type broadcast_type(std::span<const Type> types, DType dtype) {
  Dims dims;
  for (const Type& type : types) {
    if (!type.has_rank()) return Type::unranked(dtype);
    if (type.dims().size() > dims.size()) dims.insert(dims.begin(), type.dims().size() - dims.size(), 1);
    auto dim = dims.end() - type.rank();
    for (const Dim& size : type.dims()) {
      const bool are_known = dim->is_constant() && size.is_constant();
      if (are_known && *dim != 1 && size != 1 && *dim != size) fail("cannot broadcast {}", join(types));
      *dim = broadcast(*dim, size);
      ++dim;
    }
  }
  return Type::tensor(dtype, std::move(dims));
}

Value* build_formula(Builder& b, const Operation& op, Values elements) {
  for (Value*& element : elements) element = Scalar(b, element).widened().value();
  return Scalar(b, op.def().formula(b, op, elements)).cast(op.result()->dtype()).value();
}

void build_formula_block(Block& block, const Operation& op) {
  for (const Value* operand : op.operands()) block.add_argument(Type::scalar(operand->dtype()));
  Builder b(block);
  b.create(kYieldOp, {build_formula(b, op, block.arguments())});
}

Dialect ops_alone() {
  Dialect dialect{.name = "expr"};
  add_arithmetic_ops(dialect);
  add_statements(dialect);
  return dialect;
}

Dialect dialect() {
  Dialect dialect = ops_alone();
  dialect.passes = {{"simplify-loops", "Put a kernel's index arithmetic in normal form, and hoist what it can",
                     [](Program& kernel) { simplify_loops(kernel.body()); }},
                    {"legalize-loops", "Turn a kernel's math functions into arithmetic or library calls",
                     [](Program& kernel) { legalize(kernel.body()); }}};
  return dialect;
}

}  // namespace pirogue::expr
