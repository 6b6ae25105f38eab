#include "dialects/tensor/transforms/repeat_centring.h"

#include <algorithm>

#include "dialects/tensor/op_views.h"
#include "dialects/tensor/tensor.h"
#include "pir/walk.h"

namespace pirogue::tensor {
namespace {

/// Whether `reduce` keeps a last axis of several elements, and so reads its operand down the columns.
bool reduces_columns(ReduceOp reduce) {
  if (!reduce || reduce.axes().empty() || !reduce.input()->type().has_rank()) return false;
  const Type& type = reduce.input()->type();
  return std::ranges::count(distinct_axes(type, reduce.axes()), type.rank() - 1) == 0 && type.dim(-1) != 1;
}

/// `x - m`, where `m` has one row.
bool is_centring(const Operation& op) {
  if (!op.is(kSubOp) || !op.operand(1)->type().has_rank() || op.operand(1)->type().rank() == 0) return false;
  const Type& mean = op.operand(1)->type();
  return provably_equal(product(mean.dims()), mean.dim(-1)) &&
         provably_same_shape(op.operand(0)->type(), op.result()->type());
}

}  // namespace

void repeat_centring(Program& program) {
  for (Operation* op : all_ops(program.body())) {
    if (!op->is(kMulOp) || op->operand(0) != op->operand(1) ||
        !reduces_columns(ReduceOp::dyn_cast(op->result()->sole_user()))) {
      continue;
    }
    const Operation* centring = op->operand(0)->producer();
    if (!centring || &centring->block() != &op->block() || !is_centring(*centring) ||
        centring->result()->uses().size() == 2) {
      continue;
    }
    ValueMap map;
    Value* own = Builder(*op).clone(*centring, map).result();
    op->set_operand(0, own);
    op->set_operand(1, own);
  }
}

}  // namespace pirogue::tensor
