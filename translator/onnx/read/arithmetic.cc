// Arithmetic and elementary functions, element by element.

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "dialects/tensor/elementary.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/wrapping.h"
#include "translator/onnx/divisor.h"
#include "translator/onnx/read/four_bits.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

/// The tensor op of the same name.
Terms primitive(Call& c) {
  std::string name = c.type();
  name[0] = static_cast<char>(name[0] - 'A' + 'a');
  return {Term::build(name, c.rest())};
}

/// Half types are rounded once.
template <Term (*formula)(const Term&)>
Terms real_function(Call& c) {
  return {c[0].like(formula(c[0].as_real()))};
}

Term reciprocal(const Term& x) { return 1 / x; }
Term erf(const Term& x) { return x.apply(tensor::kErfOp); }

// Shape inference follows subtraction and floor division, but not negation.
Terms negate(Call& c) { return {c[0].facts().elements ? 0 - c[0] : -c[0]}; }

bool holds_sizes(const Term& x) {
  const auto elements = tensor::unwrapped_elements(x.facts());
  return elements && std::ranges::all_of(*elements, &Dim::is_nonnegative);
}

Term divisor(const Term& y) {
  return is_integer(y.dtype()) && may_be_zero(y) ? y.checked(y != 0, "integer division by zero") : y;
}

Terms divide(Call& c) {
  const Term x = c[0], y = divisor(c[1]);
  return {holds_sizes(x) && holds_sizes(y) ? x / y : trunc_div(x, y)};
}

Terms modulo(Call& c) {
  const Term x = c[0], y = divisor(c[1]);
  return {c.flag("fmod") ? fmod(x, y) : x % y};
}

/// Exact for integer exponents.
Term power_of_integers(const Term& x, const Term& y) {
  const DType dtype = y.dtype() == DType::U64 ? DType::U64 : DType::I64;
  const Term whole = x.like(pow(x.cast(dtype), y.cast(dtype)));
  if (!is_float(y.dtype())) return whole;
  const Term real = y.cast(DType::F64);
  return select(real == real.like(y.cast(dtype)), whole, x.like(pow(x.cast(DType::F64), real)));
}

/// For an exponent of another dtype. Converting it must not lose precision or parity.
Term power_of_reals(const Term& x, const Term& y) {
  // All floats from this magnitude on are even.
  const double limit = x.dtype() == DType::F64 ? 0x1p53 : 0x1p24;
  const auto known = known_number(y);
  if (known && std::abs(*known) < limit && round_to(x.dtype(), *known) == *known) return pow(x, x.like(y));
  if (is_float(y.dtype())) return y.dtype() == DType::F64 ? pow(y.like(x), y) : pow(x, x.like(y));
  const Term exponent = x.like(y), result = pow(x, exponent);
  const Term lost_sign = (y.cast(DType::I64) % 2 == 1) & (abs(exponent) >= limit) & (x + 1 / x < 0);
  return select(lost_sign, -result, result);
}

Terms power(Call& c) {
  const Term x = c[0], y = c[1];
  if (known_number(y) == 2 && y.type().has_rank() && y.rank() == 0) return {x * x};
  if (x.dtype() == y.dtype()) return {pow(x, y)};
  return {is_float(x.dtype()) ? x.like(power_of_reals(x.widened(), y)) : power_of_integers(x, y)};
}

Term folded(const Call& c, OpName op) {
  Term result = c[0];
  for (const Term& next : c.rest(1)) result = result.apply(op, {next});
  return result;
}

Terms sum(Call& c) { return {folded(c, tensor::kAddOp)}; }
Terms mean(Call& c) { return {folded(c, tensor::kAddOp) / c.input_count()}; }
Terms extreme(Call& c) { return {folded(c, c.type() == "Max" ? tensor::kMaxOp : tensor::kMinOp)}; }
Terms round(Call& c) { return {c[0].apply(tensor::kRoundOp, {}, {{kHalfToEvenAttr, true}})}; }

Terms clip(Call& c) {
  const Term x = c[0];
  // Before opset 11 the bounds have finite defaults, which clamp infinities.
  const bool has_defaults = c.opset() < 11 && is_float(x.dtype());
  const auto bound = [&](std::string_view name, size_t input, float usual) -> std::optional<Term> {
    if (c.has(input)) return as_scalar(c[input]);
    return c.has(name) || has_defaults ? std::optional(x.like(c.real(name, usual))) : std::nullopt;
  };
  const auto low = bound("min", 1, -FLT_MAX), high = bound("max", 2, FLT_MAX);
  if (low && high && known_number(*low) && known_number(*low) <= known_number(*high)) {
    return {x.apply(tensor::kClampOp, {*low, *high})};
  }
  const Term raised = low ? max(x, *low) : x;
  return {high ? min(raised, *high) : raised};
}

Terms bit_shift(Call& c) {
  if (!c.has("direction")) c.refuse("direction");
  return {shift_bits(c[0], c[1], c.choice("direction", {"LEFT", "RIGHT"}) == "LEFT")};
}

// Emits a cast even to the same type, so that the result is a value that can be named.
Term converted(const Term& x, DType dtype) {
  const bool widens_sizes = x.dtype() == DType::I32 && dtype == DType::I64 && tensor::holds_plain_sizes(x);
  return x.apply(tensor::kCastOp, {}, {{kToAttr, dtype}, {kOfSizesAttr, widens_sizes}});
}

Terms cast(Call& c) {
  if (const auto dtype = dtype_of_4_bit_code(c.integer("to"))) return {cast_to_4_bits(c[0], *dtype)};
  const Term y = converted(c[0], c.dtype("to"));
  const auto known =
      is_integer(y.dtype()) && !c[0].facts().elements && !is_integer(c[0].dtype()) ? known_reals(y) : std::nullopt;
  const auto shape = y.type().static_shape();
  return {known && shape ? c.constant(Tensor::of_floats(y.dtype(), *shape, *known)) : y};
}

Terms cast_like(Call& c) {
  if (has_4_bits(c[1])) return {cast_to_4_bits(c[0], c[1].dtype())};
  return {has_4_bits(c[0]) ? converted(c[0], c[1].dtype()) : c[0].cast(c[1].dtype())};
}

Terms bit_cast(Call& c) {
  const DType from = c[0].dtype(), to = c.dtype("to");
  if (from == to) return {c[0]};
  if (is_float(from) || is_float(to) || size_of(from) != size_of(to)) {
    c.refuse_because(fmt::format("to = {} is not supported for {}", to, from));
  }
  return {c[0].cast(to)};
}

}  // namespace

Rows arithmetic_rows() {
  Rows rows = {{"Tan", real_function<tensor::tan>},
               {"Asin", real_function<tensor::asin>},
               {"Acos", real_function<tensor::acos>},
               {"Atan", real_function<tensor::atan>},
               {"Sinh", real_function<tensor::sinh>},
               {"Cosh", real_function<tensor::cosh>},
               {"Asinh", real_function<tensor::asinh>},
               {"Acosh", real_function<tensor::acosh>},
               {"Atanh", real_function<tensor::atanh>},
               {"Reciprocal", real_function<reciprocal>},
               {"Erf", real_function<erf>},
               {"Sign", [](Call& c) { return Terms{tensor::sign(c[0])}; }},
               {"Neg", negate},
               {"Div", divide, 2},
               {"Mod", modulo, 2, "fmod"},
               {"Pow", power, 2},
               {"Sum", sum, kAny},
               {"Mean", mean, kAny},
               {"Min", extreme, kAny},
               {"Max", extreme, kAny},
               {"Round", round},
               {"Clip", clip, 3, "min max"},
               {"BitShift", bit_shift, 2, "direction"},
               // These attributes matter only for dtypes that Pirogue lacks.
               {"Cast", cast, 1, "to saturate round_mode"},
               {"CastLike", cast_like, 2, "saturate round_mode"},
               {"BitCast", bit_cast, 1, "to"}};
  for (const char* type :
       {"Abs", "Ceil", "Cos", "Exp", "Expm1", "Floor", "Log", "Log1p", "Relu", "Sigmoid", "Sin", "Sqrt", "Tanh"}) {
    rows.push_back({type, primitive});
  }
  for (const char* type : {"Add", "Sub", "Mul"}) rows.push_back({type, primitive, 2});
  return rows;
}

}  // namespace pirogue::onnx::reading
