#include "dialects/tensor/transforms/raise_activations.h"

#include "dialects/tensor/channels.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "pir/rewriter.h"

namespace pirogue::tensor {
namespace {

bool is_number(const Value* x, double number) {
  return x->constant() && x->type().rank() == 0 && constant_number(x) == round_to(x->dtype(), number);
}

/// Whether `gate` is clamp(x + 3, 0, 6).
bool is_ramp_of(const Value* gate, const Value* x) {
  const Operation* clamp = gate->producer(kClampOp);
  if (!clamp || !is_number(clamp->operand(1), 0) || !is_number(clamp->operand(2), 6)) return false;
  const Operation* add = clamp->operand(0)->producer(kAddOp);
  return add && (add->operand(0) == x || add->operand(1) == x) && is_number(other_operand(*add, x), 3);
}

/// What `op` takes a sixth of, if that is what it does.
Value* sixfold(const Operation* op) {
  if (!op || (!op->is(kDivOp) && !op->is(kMulOp))) return nullptr;
  return is_number(op->operand(1), op->is(kDivOp) ? 6 : 1.0 / 6) ? op->operand(0) : nullptr;
}

bool by_hard_swish(Rewriter& b, Value* x) {
  return b.replace(b(kHardSwishOp, {x}, {{kSlopeAttr, 1.0 / 6}, {kOffsetAttr, 0.5}}));
}

bool raise_gated(Rewriter& b, Value* x, const Value* gate) {
  if (const Value* ramp = sixfold(gate->producer()); ramp && is_ramp_of(ramp, x)) return by_hard_swish(b, x);
  const Operation* op = gate->producer();
  if (!op || op->operands().size() != 1 || op->operand(0) != x || !gate->sole_user()) return false;
  if (op->is(kSigmoidOp)) return b.replace(b(kSiluOp, {x}));
  return op->is(kHardSigmoidOp) && b.replace(b(kHardSwishOp, {x}, op->attrs()));
}

bool raise_one(Rewriter& b, const Operation& op) {
  if ((!op.is(kMulOp) && !op.is(kDivOp)) || !is_float(op.result()->dtype())) return false;
  const Operation* product = sixfold(&op) ? sixfold(&op)->producer(kMulOp) : nullptr;
  for (const size_t side : {0, 1}) {
    if (product && is_ramp_of(product->operand(1 - side), product->operand(side))) {
      return by_hard_swish(b, product->operand(side));
    }
    if (op.is(kMulOp) && raise_gated(b, op.operand(side), op.operand(1 - side))) return true;
  }
  return false;
}

}  // namespace

void raise_activations(Program& program) { rewrite(program.body(), raise_one); }

}  // namespace pirogue::tensor
