// Quantisation, with integers held in floats. A scale is the largest magnitude, not the step size.

#include <algorithm>

#include "dialects/paddle/terms.h"
#include "dialects/tensor/ops.h"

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

// Multiplies in Paddle's order, so that near-ties round the same way.
Term quantized(Lowering& l, Term x, Term scale) {
  const double top = largest_level(l);
  const Term factor = top * (1 / select(scale <= 1e-30, scale + 1e-6, scale));
  if (l.integer("round_type") == 1) {
    return (factor * x.apply(tensor::kClampOp, {-scale, scale})).apply(tensor::kRoundOp);
  }
  if (l.integer("round_type") != 0) l.refuse("round_type");
  const double bottom = states_levels(l) ? static_cast<double>(l.integer("qmin")) : -top - 1;
  return (factor * x).apply(tensor::kRoundOp, {}, {{kHalfToEvenAttr, true}}).apply(tensor::kClampOp, {bottom, top});
}

/// Quantises, and dequantises again if the row is a round trip.
Term faked(Lowering& l, Term x, Term scale) {
  const Term levels = quantized(l, x, scale);
  return l.row().target == "round_trip" ? levels * scale / largest_level(l) : levels;
}

/// The straight-through estimator.
Values straight_through(Builder&, const Operation&, const Values& gradients) { return {gradients[0]}; }

/// One scale for all of `x` if `axis` is negative, and otherwise one per index along it.
Term scales_for(Term x, Value* scales, int64_t axis) {
  const Term list = x.with(scales).cast(x.dtype()).flatten();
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
  return {x * scales_for(x, l.input("Scale"), -1) / l.real("max_range")};
}

// One scale is a weight's. Two are a weight's and an input's, applied to their product.
Values dequantize_channels(Lowering& l) {
  const Values scales = l.inputs("Scales");
  const Ints& bits = l.ints("quant_bits");
  if (scales.empty() || scales.size() > 2) fail("the input Scales takes one or two tensors, found {}", scales.size());
  if (bits.size() < scales.size()) l.refuse("quant_bits");
  Term x = term(l, "X");
  double range = largest_of_width(l, "quant_bits", bits[0]);
  x = x * scales_for(x, scales[0], l.integer(scales.size() == 1 ? "quant_axis" : "x_num_col_dims"));
  if (scales.size() == 2) {
    x = x * scales_for(x, scales[1], -1);
    range *= largest_of_width(l, "quant_bits", bits[1]);
  }
  return {x / range};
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
  const Term x = term(l, "X").cast(l.input("Scale")->dtype());
  return {x * scales_for(x, l.input("Scale"), l.integer("quant_axis")) / largest_level(l)};
}

}  // namespace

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
