#include "dialects/paddle/export/known_faults.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "dialects/paddle/ops.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/term.h"
#include "pir/rewriter.h"
#include "pir/walk.h"

namespace pirogue::paddle {
namespace {

using tensor::Term;

/// The nearest number of a half type, in f64.
Term rounded_to(DType half, const Term& value) {
  const bool is_f16 = half == DType::F16;
  const Term x = value.cast(DType::F64);
  const Term exponent = clamp(floor(log(abs(x)) * std::numbers::log2e), is_f16 ? -14 : -126, is_f16 ? 15 : 127);
  const Term unit = pow(x.like(2), exponent - (is_f16 ? 10 : 7));
  return Term::build(tensor::kRoundOp, {x / unit}, {{kHalfToEvenAttr, true}}) * unit;
}

// Paddle 2 truncates instead of rounding.
void round_before_cast(Operation& op) {
  const Type &from = op.operand(0)->type(), &to = op.result()->type();
  if (!is_half(to.dtype()) || from.dtype() == to.dtype() || size_of(from.dtype()) == 1) return;
  Builder b(op);
  op.set_operand(0, rounded_to(to.dtype(), {b, op.operand(0)}).cast(DType::F32));
}

bool may_be_nan(const Value* x) {
  const Operation* producer = x->producer();
  if (producer && producer->is(kFillConstantOp) && operands_in(*producer, "ValueTensor").empty()) {
    return std::isnan(producer->attr("value").as_float()) || producer->attr("str_value").as_string() == "nan";
  }
  return !x->constant() ||
         std::ranges::any_of(x->constant()->floats(), [](double number) { return std::isnan(number); });
}

// Paddle 2 propagates NaN only from the second operand.
void keep_nan(Operation& op) {
  if (!is_float(op.operand(0)->dtype()) || op.operand(0)->dtype() != op.operand(1)->dtype() ||
      !may_be_nan(op.operand(0))) {
    return;
  }
  if (!may_be_nan(op.operand(1))) return op.set_operands({op.operand(1), op.operand(0)});
  if (op.attr("axis").as_int() != -1) return;
  Builder b(op);
  const Term x(b, op.operand(0));
  op.set_operand(1, select(is_nan(x), x, Term(b, op.operand(1))));
}

// Paddle 2 reads one flag per axis, even if the list is shorter.
void fill_infer_flags(Operation& op) {
  const size_t count = op.attr("axes").as_ints().size();
  if (op.attr("infer_flags").as_ints().size() != count) {
    op.set_attr("infer_flags", Ints(count, op.operands().size() > 1 ? -1 : 1));
  }
}

// Paddle 3 treats an axis of -1 as unknown.
void count_axis_from_front(Operation& op) {
  const Type& type = op.operand(0)->type();
  if (type.has_rank() && operands_in(op, "AxisTensor").empty()) {
    op.set_attr("axis", type.axis(op.attr("axis").as_int()));
  }
}

}  // namespace

bool is_mishandled(const Operation& op, Era era) {
  // Paddle 2 has no kernel for it.
  if (era == Era::Paddle2 && op.is(kElementwiseAddOp)) return op.result()->dtype() == DType::Bool;
  // Paddle 2 gives a scalar for a sum of empty tensors.
  if (era == Era::Paddle2 && op.is(kSumOp)) {
    const Type& type = op.result()->type();
    return type.is_tensor() && !(type.has_rank() && provably_less(0, product(type.dims())));
  }
  // From the second call on, Paddle 2 starts from its last result instead of its operand.
  if (era == Era::Paddle2) return op.is(kIndexPutOp);
  // Paddle's passes delete quantising ops, and those that survive need their training state.
  return op.is(kQuantizeLinearOp) || op.is(kDequantizeLinearOp) || op.is(kMovingAverageAbsMaxScaleOp) ||
         (op.is(kEinsumOp) && op.attr("equation").as_string().find('.') != std::string::npos);
}

void work_around_faults(Block& body, Era era) {
  for (Operation* op : all_ops(body)) {
    if (era == Era::Paddle3) {
      if (op->is(kSplitOp)) count_axis_from_front(*op);
    } else if (op->is(kCastOp)) {
      round_before_cast(*op);
    } else if (op->is(kElementwiseMaxOp) || op->is(kElementwiseMinOp)) {
      keep_nan(*op);
    } else if (op->is(kSliceOp) || op->is(kStridedSliceOp)) {
      fill_infer_flags(*op);
    }
  }
}

}  // namespace pirogue::paddle
