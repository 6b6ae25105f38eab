#include "dialects/autodiff/list_gradients.h"
#include "dialects/cf/lists.h"
#include "dialects/paddle/terms.h"
#include "dialects/tensor/elementary.h"
#include "dialects/tensor/ops.h"

namespace pirogue::paddle {
namespace {

/// Aligns the lower-rank operand with dimension `axis` of the other, by appending axes of size 1.
void align_at_axis(Lowering& l, Value*& x, Value*& y) {
  const int64_t axis = l.integer("axis");
  if (axis == -1) return;
  if (axis < 0) l.refuse("axis");
  const int64_t rank = std::max(x->type().rank(), y->type().rank());
  Value*& lower = x->type().rank() < rank ? x : y;
  const int64_t own_rank = lower->type().rank();
  if (own_rank == 0 || (own_rank == rank && (axis == 0 || axis >= rank))) return;
  if (axis >= rank) l.refuse("axis");
  // Early Paddle dropped trailing axes of size 1, so they may reach past the other operand's.
  lower = axis + own_rank > rank ? tensor::squeeze(l, lower, tensor::iota(rank - axis, own_rank))
                                 : tensor::unsqueeze(l, lower, tensor::iota(own_rank, rank - axis));
}

/// Floats promote to the wider type; otherwise Paddle converts Y to the type of X.
DType promoted(DType x, DType y) {
  if (x == y || !is_float(x) || !is_float(y)) return x;
  return x == DType::F64 || y == DType::F64 ? DType::F64 : DType::F32;
}

Values aligned_operands(Lowering& l) {
  Value *x = l.input("X"), *y = l.input("Y");
  align_at_axis(l, x, y);
  const DType dtype = promoted(x->dtype(), y->dtype());
  return {tensor::cast(l, x, dtype), tensor::cast(l, y, dtype)};
}

Value* apply_target(Lowering& l, const Values& operands) { return l(l.row().target, operands); }

Values binary(Lowering& l) { return {apply_target(l, aligned_operands(l))}; }

/// Add or multiply. On bools, these are `or` and `and`.
Values accumulation(Lowering& l) {
  const Values operands = aligned_operands(l);
  if (operands[0]->dtype() != DType::Bool) return {apply_target(l, operands)};
  return {l(l.row().target == tensor::kAddOp ? tensor::kOrOp : tensor::kAndOp, operands)};
}

Values swapped(Lowering& l) {
  const Values operands = aligned_operands(l);
  return {apply_target(l, {operands[1], operands[0]})};
}

Values equality(Lowering& l) {
  const Values operands = aligned_operands(l);
  const Term is_equal = nearly_equal({l, operands[0]}, {l, operands[1]});
  return {l.row().target == tensor::kEqualOp ? is_equal : is_equal.apply(tensor::kNotOp)};
}

/// fmin and fmax, which ignore NaN.
Values extreme_number(Lowering& l) {
  const Values operands = aligned_operands(l);
  const Term x(l, operands[0]), y(l, operands[1]);
  return {select(is_nan(x), y, select(is_nan(y), x, x.apply(l.row().target, {y})))};
}

Values heaviside(Lowering& l) {
  const Values operands = aligned_operands(l);
  const Term x(l, operands[0]), y(l, operands[1]);
  return {select(x == 0, y, (x > 0).cast(x.dtype()))};
}

Values atan2(Lowering& l) {
  const DType dtype = is_float(l.input("X1")->dtype()) ? l.input("X1")->dtype() : DType::F64;
  return {term(l, "X1").cast(dtype).apply(tensor::kAtan2Op, {term(l, "X2").cast(dtype)})};
}

Values lerp(Lowering& l) {
  const Term x = term(l, "X");
  return {x + term(l, "Weight").cast(x.dtype()) * (term(l, "Y") - x)};
}

Values bitwise(Lowering& l) {
  Values operands;
  for (const std::string_view slot : l.row().inputs) operands.push_back(l.input(slot));
  return {apply_target(l, operands)};
}

Values division(Lowering& l) {
  Values operands = aligned_operands(l);
  if (Value* y = operands[1]; is_integer(y->dtype())) {
    operands[1] = tensor::checked(l, y, l(tensor::kNotEqualOp, {y, l.number(y, 0)}), "integer division by zero");
  }
  return {apply_target(l, operands)};
}

Values logical(Lowering& l) {
  Values operands;
  for (const std::string_view slot : l.row().inputs) operands.push_back(tensor::cast(l, l.input(slot), DType::Bool));
  return {apply_target(l, operands)};
}

Values scale(Lowering& l) {
  Value* x = l.input("X");
  const auto times = [&](Value* value) {
    if (l.real("scale") == 1 && !l.optional_input("ScaleTensor")) return value;
    return l(tensor::kMulOp, {value, l.scalar(x->dtype(), "scale", "ScaleTensor")});
  };
  const auto plus = [&](Value* value) {
    if (l.real("bias") == 0 && !l.optional_input("BiasTensor")) return value;
    return l(tensor::kAddOp, {value, l.scalar(x->dtype(), "bias", "BiasTensor")});
  };
  return {l.flag("bias_after_scale") ? plus(times(x)) : times(plus(x))};
}

Values power(Lowering& l) {
  Value* x = l.input("X");
  if (l.real("factor") == 2 && !l.optional_input("FactorTensor")) return {l(tensor::kMulOp, {x, x})};
  return {l(tensor::kPowOp, {x, l.scalar(x->dtype(), "factor", "FactorTensor")})};
}

Values increment(Lowering& l) { return {l(tensor::kAddOp, {l.input("X"), l.number(l.input("X"), l.real("step"))})}; }

Values sum(Lowering& l) {
  Value* total = nullptr;
  for (Value* part : l.inputs("X")) {
    const bool are_lists = cf::is_list(part->type());
    total = !total ? part : are_lists ? autodiff::add_lists(l, total, part) : l(tensor::kAddOp, {total, part});
  }
  return {total ? total : l.input("X")};
}

Values cast(Lowering& l) { return {tensor::cast(l, l.input("X"), dtype_of_code(l.integer("out_dtype")))}; }

Values where(Lowering& l) { return {l(tensor::kSelectOp, {l.input("Condition"), l.input("X"), l.input("Y")})}; }

Values masked_fill(Lowering& l) {
  const Term x = term(l, "X");
  return {select(term(l, "Mask").cast(DType::Bool), term(l, "Value").cast(x.dtype()), x)};
}

Row elementwise(std::string_view type, Values (*lower)(Lowering&), std::string_view target,
                std::string_view paddle3 = "{-axis}") {
  return {type, {"X", "Y"}, {"Out"}, {{"axis", -1}}, lower, {paddle3}, target};
}

Values truncated_division(Lowering& l) {
  const Term quotient(l, division(l)[0]);
  return {is_float(quotient.dtype()) ? trunc(quotient) : quotient};
}

Values copysign(Lowering& l) {
  const Term x = term(l, "X"), y = term(l, "Y").as_real(), is_negative = (y < 0) | (1 / y < 0);
  if (x.dtype() == DType::Bool) return {x.broadcast({y.shape()})};
  return {select(is_negative, abs(x) * -1, abs(x))};
}

Values nextafter(Lowering& l) { return {next_after(term(l, "x"), term(l, "y"))}; }

Values left_shift(Lowering& l) { return {shift_bits(term(l, "X"), term(l, "Y"), true)}; }

// A logical shift clears the copies of the sign.
Values right_shift(Lowering& l) {
  const Term x = term(l, "X"), count = term(l, "Y").cast(DType::I64), shifted = shift_bits(x, count, false);
  if (l.flag("is_arithmetic") || !is_signed(x.dtype())) return {shifted};
  const size_t width = 8 * size_of(x.dtype());
  const Term kept = shift_bits(x.like(1), width - count, true) - 1;
  return {select((count >= 0) & (count < width), shifted & kept, 0)};
}

}  // namespace

Rows arithmetic_rows() {
  return {
      elementwise("elementwise_add", accumulation, tensor::kAddOp, "add {-axis}"),
      elementwise("elementwise_sub", binary, tensor::kSubOp, "subtract {-axis}"),
      elementwise("elementwise_mul", accumulation, tensor::kMulOp, "multiply {-axis}"),
      elementwise("elementwise_div", division, tensor::kDivOp, "divide {-axis}"),
      elementwise("elementwise_floordiv", division, tensor::kFloorDivOp, "floor_divide {-axis}"),
      elementwise("elementwise_mod", division, tensor::kModOp, "remainder {-axis}"),
      elementwise("elementwise_min", binary, tensor::kMinOp, "minimum {-axis}"),
      elementwise("elementwise_max", binary, tensor::kMaxOp, "maximum {-axis}"),
      elementwise("elementwise_fmin", extreme_number, tensor::kMinOp, "fmin {-axis}"),
      elementwise("elementwise_fmax", extreme_number, tensor::kMaxOp, "fmax {-axis}"),
      elementwise("elementwise_heaviside", heaviside, "", "heaviside {-axis}"),
      elementwise("elementwise_pow", binary, tensor::kPowOp),
      elementwise("equal", equality, tensor::kEqualOp),
      elementwise("not_equal", equality, tensor::kNotEqualOp),
      elementwise("less_than", binary, tensor::kLessOp),
      elementwise("less_equal", binary, tensor::kLessEqualOp),
      elementwise("greater_than", swapped, tensor::kLessOp),
      elementwise("greater_equal", swapped, tensor::kLessEqualOp),
      {"logical_and", {"X", "Y"}, {"Out"}, {}, logical, {}, tensor::kAndOp},
      {"logical_or", {"X", "Y"}, {"Out"}, {}, logical, {}, tensor::kOrOp},
      {"logical_xor", {"X", "Y"}, {"Out"}, {}, logical, {}, tensor::kXorOp},
      {"logical_not", {"X"}, {"Out"}, {}, logical, {}, tensor::kNotOp},
      {"bitwise_and", {"X", "Y"}, {"Out"}, {}, bitwise, {}, tensor::kAndOp},
      {"bitwise_or", {"X", "Y"}, {"Out"}, {}, bitwise, {}, tensor::kOrOp},
      {"bitwise_xor", {"X", "Y"}, {"Out"}, {}, bitwise, {}, tensor::kXorOp},
      {"bitwise_not", {"X"}, {"Out"}, {}, bitwise, {}, tensor::kNotOp},
      {"atan2", {"X1", "X2"}, {"Out"}, {}, atan2},
      {"lerp", {"X", "Y", "Weight"}, {"Out"}, {}, lerp},
      {"scale",
       {"X", "ScaleTensor", "BiasTensor"},
       {"Out"},
       {{"scale", 1.0}, {"bias", 0.0}, {"bias_after_scale", true}},
       scale,
       {"(X, @scale/ScaleTensor)", "{-BiasTensor}"}},
      {"pow", {"X", "FactorTensor"}, {"Out"}, {{"factor", 1.0}}, power, {"(X) {y=factor}"}},
      {"increment", {"X"}, {"Out"}, {{"step", 1.0}}, increment, {"{value=step}"}},
      {"sum", {"X"}, {"Out"}, {}, sum, {"add_n(X[])"}},
      {"cast", {"X"}, {"Out"}, {{"out_dtype", Kind::Int}}, cast, {"{dtype=out_dtype}", "{in_dtype~dtype}"}},
      {"where", {"Condition", "X", "Y"}, {"Out"}, {}, where, {"-> Out=X"}},
      {"masked_fill", {"X", "Mask", "Value"}, {"Out"}, {}, masked_fill, {"", "-"}},
      {"trunc_divide", {"X", "Y"}, {"Out"}, {{"axis", -1}}, truncated_division, {"{-axis}", "-"}, tensor::kDivOp},
      {"copysign", {"X", "Y"}, {"Out"}, {}, copysign, {"", "-"}},
      {"nextafter", {"x", "y"}, {"out"}, {}, nextafter},
      {"bitwise_left_shift", {"X", "Y"}, {"Out"}, {{"is_arithmetic", true}}, left_shift, {"", "-"}},
      {"bitwise_right_shift", {"X", "Y"}, {"Out"}, {{"is_arithmetic", true}}, right_shift, {"", "-"}},
  };
}

}  // namespace pirogue::paddle
