#include "dialects/tensor/transforms/raise_activations.h"

#include "dialects/tensor/ops.h"
#include "dialects/tensor/tensor.h"
#include "pir/match.h"
#include "pir/rewriter.h"

namespace pirogue::tensor {
namespace {

using namespace match;

/// A float constant of rank 0.
auto number(double wanted) {
  return [wanted](const Value* x) {
    return x->constant() && is_float(x->dtype()) && x->type().rank() == 0 &&
           constant_number(x) == round_to(x->dtype(), wanted);
  };
}

auto over_six(const auto& matcher) {
  return either(op(kDivOp, matcher, number(6)), op(kMulOp, matcher, number(1.0 / 6)));
}

bool raise_silu(Rewriter& b, const Operation& root) {
  Value* x = nullptr;
  return commutative(kMulOp, capture(x), one_use(op(kSigmoidOp, same(x))))(root.result()) && b.replace(b(kSiluOp, {x}));
}

bool raise_hard_sigmoid_gate(Rewriter& b, const Operation& root) {
  Value *x = nullptr, *gate = nullptr;
  return commutative(kMulOp, capture(x), capture(gate, one_use(op(kHardSigmoidOp, same(x)))))(root.result()) &&
         b.replace(b(kHardSwishOp, {x}, gate->producer()->attrs()));
}

bool raise_relu6_gate(Rewriter& b, const Operation& root) {
  Value* x = nullptr;
  const auto relu6 = op(kClampOp, commutative(kAddOp, same(x), number(3)), number(0), number(6));
  const auto hard_swish =
      either(over_six(commutative(kMulOp, capture(x), relu6)), commutative(kMulOp, capture(x), over_six(relu6)));
  return hard_swish(root.result()) && b.replace(b(kHardSwishOp, {x}, {{kSlopeAttr, 1.0 / 6}, {kOffsetAttr, 0.5}}));
}

}  // namespace

void raise_activations(Program& program) {
  apply_patterns(program.body(), {{kMulOp, raise_silu},
                                  {kMulOp, raise_hard_sigmoid_gate},
                                  {kMulOp, raise_relu6_gate},
                                  {kDivOp, raise_relu6_gate}});
}

}  // namespace pirogue::tensor
