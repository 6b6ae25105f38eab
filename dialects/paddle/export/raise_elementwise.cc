#include <cmath>

#include "dialects/paddle/export/raising.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

/// For ops that Paddle names as `tensor` does.
std::string_view own_name(const Raising& r) { return r.op().def().short_name(); }

Term binary(Raising& r, std::string_view type) {
  return r.paddle(type, {{"X", r.op().operand(0)}, {"Y", r.op().operand(1)}});
}

/// The value of a rank-0 constant operand, if an f32 attribute holds it exactly.
std::optional<double> number_in(Raising& r, size_t index) {
  const auto number = tensor::constant_number(r.op().operand(index));
  return number && r.operand(index).rank() == 0 && round_to(DType::F32, *number) == *number ? number : std::nullopt;
}

Terms same_name(Raising& r) { return {r.paddle(own_name(r), r.operand(), r.op().attrs())}; }
Terms arithmetic(Raising& r) { return {binary(r, "elementwise_" + std::string(own_name(r)))}; }

Terms floor_div(Raising& r) {
  return {is_float(r.operand().dtype()) ? floor(r.operand() / r.operand(1)) : binary(r, "elementwise_floordiv")};
}

// Paddle's `equal` has a tolerance for floats.
Terms equality(Raising& r) {
  if (!is_float(r.operand().dtype())) return {binary(r, own_name(r))};
  const Term is_equal = (r.operand() <= r.operand(1)) & (r.operand() >= r.operand(1));
  return {r.op().is(tensor::kEqualOp) ? is_equal : Term::build(tensor::kNotOp, {is_equal})};
}

Terms logic(Raising& r) {
  const std::string type = (r.operand().dtype() == DType::Bool ? "logical_" : "bitwise_") + std::string(own_name(r));
  return {r.op().is(tensor::kNotOp) ? r.paddle(type, r.operand()) : binary(r, type)};
}

Terms clamp(Raising& r) {
  const auto low = number_in(r, 1), high = number_in(r, 2);
  if (low && high && low <= high) return {r.paddle("clip", r.operand(), {{"min", *low}, {"max", *high}})};
  return {min(max(r.operand(), r.operand(1)), r.operand(2))};
}

Terms round(Raising& r) {
  const Term x = r.operand();
  const bool to_even = r.attr(kHalfToEvenAttr);
  if (to_even == (r.era() == Era::Paddle3)) return {r.paddle("round", x)};
  if (!to_even) return {tensor::round(x)};
  const Term away = r.paddle("round", x);
  return {select(abs(away - x) == 0.5, 2 * r.paddle("round", x * 0.5), away)};
}

Terms prelu(Raising& r) {
  const Term x = r.operand();
  if (const auto slope = number_in(r, 1)) return {r.paddle("leaky_relu", x, {{"alpha", *slope}})};
  return {select(x > 0, x, x * r.operand(1))};
}

Terms hard_sigmoid(Raising& r) {
  const Term x = r.operand();
  if (x.dtype() != DType::F64) return {r.paddle("hard_sigmoid", x, r.op().attrs())};
  return {tensor::clamp(x * r.attr(kSlopeAttr) + r.attr(kOffsetAttr), 0, 1)};
}

Terms hard_swish(Raising& r) {
  if (r.attr(kSlopeAttr) == 1.0 / 6 && r.attr(kOffsetAttr) == 0.5) {
    return {r.paddle("hard_swish", r.operand())};
  }
  return {r.operand() * Term::build(tensor::kHardSigmoidOp, {r.operand()}, r.op().attrs())};
}

// Paddle's `where` does not broadcast.
Terms where(Raising& r) {
  Terms operands = tensor::terms_of(r, r.op().operands());
  const auto widen = [](Term& x, const Term& other) {
    const bool is_scalar = other.type().has_rank() && other.rank() == 0;
    if (!is_scalar && !provably_same_shape(x.type(), other.type())) x = x.broadcast({other.shape()});
  };
  for (const size_t i : {1, 2}) widen(operands[0], operands[i]);
  for (const size_t i : {1, 2}) widen(operands[i], operands[0]);
  if (operands[1].dtype() == DType::Bool) {
    return {(operands[0] & operands[1]) | (Term::build(tensor::kNotOp, {operands[0]}) & operands[2])};
  }
  return {r.paddle("where", {{"Condition", operands[0]}, {"X", operands[1]}, {"Y", operands[2]}})};
}

Terms cast(Raising& r) { return {r.paddle("cast", r.operand(), {{"out_dtype", code_of_dtype(r.attr(kToAttr))}})}; }

}  // namespace

RaisingRules elementwise_rules() {
  RaisingRules rules = {
      {tensor::kFloorDivOp, floor_div},
      {tensor::kEqualOp, equality},
      {tensor::kNotEqualOp, equality},
      {tensor::kClampOp, clamp},
      {tensor::kRoundOp, round},
      {tensor::kPreluOp, prelu},
      {tensor::kHardSigmoidOp, hard_sigmoid},
      {tensor::kHardSwishOp, hard_swish},
      {tensor::kSelectOp, where},
      {tensor::kCastOp, cast},
      {tensor::kLessOp, [](Raising& r) { return Terms{binary(r, "less_than")}; }},
      {tensor::kLessEqualOp, [](Raising& r) { return Terms{binary(r, "less_equal")}; }},
      {tensor::kNegOp, [](Raising& r) { return Terms{r.operand() * -1}; }},
      {tensor::kAtan2Op,
       [](Raising& r) { return Terms{r.paddle("atan2", {{"X1", r.op().operand(0)}, {"X2", r.op().operand(1)}})}; }},
      // Paddle makes its own checks.
      {tensor::kCheckOp, [](Raising& r) { return Terms{r.operand()}; }}};
  for (const OpName op : {tensor::kAddOp, tensor::kSubOp, tensor::kMulOp, tensor::kDivOp, tensor::kModOp,
                          tensor::kMinOp, tensor::kMaxOp, tensor::kPowOp}) {
    rules[op.str()] = arithmetic;
  }
  for (const OpName op : {tensor::kAndOp, tensor::kOrOp, tensor::kXorOp, tensor::kNotOp}) rules[op.str()] = logic;
  for (const OpName op :
       {tensor::kAbsOp, tensor::kFloorOp, tensor::kCeilOp, tensor::kSqrtOp, tensor::kExpOp, tensor::kLogOp,
        tensor::kSinOp, tensor::kCosOp, tensor::kTanhOp, tensor::kErfOp, tensor::kLog1pOp, tensor::kExpm1Op,
        tensor::kReluOp, tensor::kSigmoidOp, tensor::kSiluOp, tensor::kGeluOp}) {
    rules[op.str()] = same_name;
  }
  return rules;
}

}  // namespace pirogue::paddle
