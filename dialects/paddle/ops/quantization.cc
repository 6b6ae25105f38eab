// Quantisation. A scale is the largest magnitude, not the step size. Paddle holds the levels in floats, which here are
// a `tensor.dequantize` by 1.

#include "dialects/paddle/ops/quantization.h"

#include <algorithm>
#include <cmath>

#include "dialects/paddle/terms.h"
#include "dialects/tensor/ops.h"
#include "dialects/tensor/quantization.h"
#include "pir/walk.h"

namespace pirogue::paddle {
namespace {

double largest_of_width(const Lowering& l, std::string_view attr_name, int64_t bits) {
  if (bits < 1 || bits > 32) l.refuse(attr_name);
  return static_cast<double>((int64_t{1} << (bits - 1)) - 1);
}

bool states_levels(const Lowering& l) { return l.has_attr("states_levels") && l.flag("states_levels"); }

/// The integer that the scale maps to. Paddle 3 states it, and identifies its 8-bit floats by their largest values.
double largest_level(const Lowering& l) {
  if (!states_levels(l)) return largest_of_width(l, "bit_length", l.integer("bit_length"));
  if (l.integer("qmax") == 448 || l.integer("qmax") == 57344) l.refuse("qmax");
  return static_cast<double>(l.integer("qmax"));
}

Term held_in(DType dtype, const Term& levels) {
  return tensor::dequantize(levels, levels.with(tensor::scalar(levels.builder(), dtype, 1)), 0);
}

/// The integers that `x` holds, if they are known, or else `x`.
Term levels_of(const Term& x) {
  const Operation* op = static_cast<Value*>(x)->producer(tensor::kDequantizeOp);
  const bool is_held = op && tensor::constant_number(op->operand(1)) == 1 &&
                       tensor::constant_number(op->operand(2)) == 0 && op->operand(1)->type().rank() == 0;
  return is_held ? x.with(op->operand(0)) : x;
}

/// `x * scale / top`.
Term dequantized(const Term& x, const Term& scale, double top) {
  const Term levels = levels_of(x);
  if (is_float(levels.dtype())) return levels * scale / top;
  // The step size may be too small for a half type.
  return scale.like(tensor::dequantize(levels, scale.widened() / top, 0));
}

// Multiplies in Paddle's order, so that near-ties round the same way.
Term quantized(Lowering& l, Term x, Term scale) {
  const double top = largest_level(l);
  if (l.integer("round_type") != 0 && l.integer("round_type") != 1) l.refuse("round_type");
  const bool to_even = l.integer("round_type") == 0;
  const double bottom = !to_even ? -top : states_levels(l) ? static_cast<double>(l.integer("qmin")) : -top - 1;
  const Term is_tiny = scale <= 1e-30;
  Term factor = top * (1 / select(is_tiny, scale + 1e-6, scale));
  // To round away from zero, Paddle first clamps `x` to the scale.
  if (!to_even) factor = select(is_tiny, 0, factor);
  const Ints range = {truncate(bottom), truncate(top)};
  for (const DType dtype : {DType::I8, DType::U8, DType::I16}) {
    if (wrap_to(dtype, range[0]) != range[0] || wrap_to(dtype, range[1]) != range[1]) continue;
    return held_in(x.dtype(),
                   tensor::quantize(x, factor, 0, dtype,
                                    {{kRangeAttr, range}, {kHalfToEvenAttr, to_even}, {kMultipliesAttr, true}}));
  }
  return (factor * x).apply(tensor::kRoundOp, {}, {{kHalfToEvenAttr, to_even}}).apply(tensor::kClampOp, {bottom, top});
}

/// Quantises, and dequantises again if the row is a round trip.
Term faked(Lowering& l, Term x, Term scale) {
  const Term levels = quantized(l, x, scale);
  return l.row().target == "round_trip" ? dequantized(levels, scale, largest_level(l)) : levels;
}

/// The straight-through estimator.
Values straight_through(Builder&, const Operation&, const Values& gradients) { return {gradients[0]}; }

/// One scale for all of `x` if `axis` is negative, and otherwise one per index along it.
Term scales_for(Term x, Value* scales, int64_t axis) {
  const Term list = x.with(scales).cast(is_float(x.dtype()) ? x.dtype() : scales->dtype()).flatten();
  if (axis < 0) return list.at(0);
  return x.with(tensor::along_axis(x.builder(), list, x.type().axis(axis), x.rank()));
}

Term largest_in_channels(Term x, int64_t axis) {
  Ints others = tensor::iota(0, x.rank());
  std::erase(others, x.type().axis(axis));
  return others.empty() ? abs(x) : abs(x).reduce(Reduction::Max, others);
}

/// While training, these ops update their scales in place.
void require_inference(const Lowering& l) {
  if (!l.flag("is_test")) l.refuse("is_test");
}

Values by_abs_max(Lowering& l) {
  const Term x = term(l, "X"), scale = abs(x).total(Reduction::Max);
  return {faked(l, x, scale), scale.flatten()};
}

Values by_channel_abs_max(Lowering& l) {
  // With `is_test`, Paddle reads the scales from its own output.
  if (l.has_attr("is_test") && l.flag("is_test")) l.refuse("is_test");
  const Term x = term(l, "X"), scales = largest_in_channels(x, l.integer("quant_axis"));
  return {faked(l, x, scales), scales.flatten()};
}

Values by_saved_scale(Lowering& l) {
  require_inference(l);
  const Term x = term(l, "X");
  return {faked(l, x, scales_for(x, l.input("InScale"), -1))};
}

Values observe(Lowering& l) {
  require_inference(l);
  return {l.input("X")};
}

Values dequantize_by_range(Lowering& l) {
  const Term x = term(l, "X");
  return {dequantized(x, scales_for(x, l.input("Scale"), -1), l.real("max_range"))};
}

// One scale is a weight's. Two are a weight's and an input's, applied to their product.
Values dequantize_channels(Lowering& l) {
  const Values scales = l.inputs("Scales");
  const Ints& bits = l.ints("quant_bits");
  if (scales.empty() || scales.size() > 2) fail("the input Scales takes one or two tensors, found {}", scales.size());
  if (bits.size() < scales.size()) l.refuse("quant_bits");
  const Term x = term(l, "X");
  const double range = largest_of_width(l, "quant_bits", bits[0]);
  if (scales.size() == 1) return {dequantized(x, scales_for(x, scales[0], l.integer("quant_axis")), range)};
  return {x * scales_for(x, scales[0], l.integer("x_num_col_dims")) * scales_for(x, scales[1], -1) /
          (range * largest_of_width(l, "quant_bits", bits[1]))};
}

// Paddle ignores the zero point, here and when it dequantises.
Values quantize_linear(Lowering& l) {
  const Term x = term(l, "X");
  const int64_t axis = l.integer("quant_axis");
  if (axis < 0) require_inference(l);
  if (l.flag("only_observer")) return {x};
  return {quantized(l, x, l.flag("is_test") ? scales_for(x, l.input("Scale"), axis) : largest_in_channels(x, axis))};
}

Values dequantize_linear(Lowering& l) {
  if (l.flag("only_observer")) return {l.input("X")};
  const Term given = term(l, "X"), x = is_float(given.dtype()) ? given.cast(l.input("Scale")->dtype()) : given;
  return {dequantized(x, scales_for(x, l.input("Scale"), l.integer("quant_axis")), largest_level(l))};
}

bool dequantizes(const Operation& op) {
  const Row* row = row_of(op);
  if (row && row->lower == dequantize_linear) return !op.attr("only_observer").as_bool();
  return row && (row->lower == dequantize_by_range || row->lower == dequantize_channels);
}

void narrow_if_whole(Value* x) {
  const Weight* weight = x->constant();
  const auto is_paddles = [](const Use& use) { return row_of(*use.user) != nullptr; };
  // A gradient may be asked for by another kind of op.
  if (!weight || !weight->has_data() || !is_float(x->dtype()) || !std::ranges::all_of(x->uses(), is_paddles)) return;
  const Floats elements = weight->floats();
  const auto fits = [](double each) { return each >= INT8_MIN && each <= INT8_MAX && each == std::floor(each); };
  if (!std::ranges::all_of(elements, fits)) return;
  Builder b(*x->producer());
  Value* levels = tensor::constant(b, Tensor::of_floats(DType::I8, weight->shape(), elements));
  levels->set_name(x->name());
  x->replace_uses_with(held_in(x->dtype(), {b, levels}));
}

}  // namespace

void narrow_quantized_weights(Block& body) {
  for (const Operation* op : all_ops(body)) {
    if (!dequantizes(*op)) continue;
    Value* x = operands_in(*op, "X").at(0);
    const Operation* layer = x->producer();
    if (!layer || !row_of(*layer)) {
      narrow_if_whole(x);
      continue;
    }
    for (const std::string_view slot : {"Filter", "Y"}) {
      for (Value* weights : operands_in(*layer, slot)) narrow_if_whole(weights);
    }
  }
}

Rows quantization_rows() {
  const AttrDef bits = {"bit_length", 8}, away = {"round_type", 1}, axis = {"quant_axis", 0}, test = {"is_test", false};
  const std::vector<AttrDef> linear = {bits,
                                       axis,
                                       {"round_type", 0},
                                       {"qmin", -128},
                                       {"qmax", 127},
                                       {"states_levels", false},
                                       {"is_test", true},
                                       {"only_observer", false}};
  const Spelling linear_spelling = {
      "(X, Scale?, ZeroPoint?, InAccum?, InState?) {states_levels==true} -> Y, _=InState, _=InAccum, _=Scale",
      "{-qmin, -qmax, -states_levels}"};
  const std::vector<std::string_view> linear_inputs = {"X", "Scale", "ZeroPoint", "InAccum", "InState"};
  const std::vector<std::string_view> averaged = {"X", "InScale", "InAccum", "InState"}, scaled = {"Out", "OutScale"};
  return {
      {"fake_quantize_abs_max", {"X"}, scaled, {bits, away}, by_abs_max},
      {"fake_quantize_dequantize_abs_max", {"X"}, scaled, {bits, away}, by_abs_max, {}, "round_trip", straight_through},
      {"fake_channel_wise_quantize_abs_max", {"X"}, scaled, {bits, away, axis, test}, by_channel_abs_max},
      {"fake_channel_wise_quantize_dequantize_abs_max",
       {"X"},
       scaled,
       {bits, away, axis},
       by_channel_abs_max,
       {},
       "round_trip",
       straight_through},
      {"fake_quantize_range_abs_max",
       {"X", "InScale", "Iter"},
       {"Out"},
       {bits, away, test},
       by_saved_scale,
       {"(X, InScale, Iter?) {window_size~10000} -> Out, _=InScale, _", "-> OutScale"}},
      {"fake_quantize_moving_average_abs_max",
       averaged,
       {"Out"},
       {bits, away, test},
       by_saved_scale,
       {"(X, InScale, InAccum?, InState?) {moving_rate~0.9} -> Out, _=InScale, _, _", "-> OutScale"}},
      {"fake_quantize_dequantize_moving_average_abs_max",
       averaged,
       {"Out"},
       {bits, away, test},
       by_saved_scale,
       {"(X, InScale, InAccum?, InState?) {moving_rate~0.9} -> Out, _=InScale, _, _", "-> OutScale"},
       "round_trip",
       straight_through},
      {"moving_average_abs_max_scale",
       {"X", "InAccum", "InState"},
       {"Out"},
       {test},
       observe,
       {"(X, InAccum?, InState?) {moving_rate~0.9} -> Out, _, _=InState, _=InAccum", "-> OutScale"}},
      {"fake_dequantize_max_abs", {"X", "Scale"}, {"Out"}, {{"max_range", Kind::Float}}, dequantize_by_range},
      {"fake_channel_wise_dequantize_max_abs",
       {"X", "Scales"},
       {"Out"},
       {{"quant_bits", Ints{8}}, axis, {"x_num_col_dims", 1}},
       dequantize_channels,
       {"(X, Scales[])"}},
      {"quantize_linear", linear_inputs, {"Y"}, linear, quantize_linear, linear_spelling},
      {"dequantize_linear", linear_inputs, {"Y"}, linear, dequantize_linear, linear_spelling},
  };
}

}  // namespace pirogue::paddle
