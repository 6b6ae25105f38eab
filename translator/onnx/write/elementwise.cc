// Activations that ONNX has are written as one node. Other element-wise ops are written from their formulas.

#include <algorithm>
#include <numbers>
#include <unordered_map>

#include "dialects/expr/ops.h"
#include "dialects/tensor/ops.h"
#include "translator/onnx/divisor.h"
#include "translator/onnx/write/rules.h"

namespace pirogue::onnx {
namespace {

constexpr int64_t kBitwiseOpset = 18;

/// Unpacks the bits of each i64, except the sign, along a new last axis.
Wire bits_of(const Wire& x, const Wire& powers) {
  const Wire whole = x.apply("Unsqueeze", {x.writer->integers({-1})});
  return ((whole - whole.apply("Mod", {powers})) / powers).apply("Mod", {x.number(2)}).cast(DType::Bool);
}

Wire logical(std::string_view type, const Wire& a, const Wire& b) {
  if (a.dtype == DType::Bool) return a.apply(type, {b});
  if (a.writer->opset() >= kBitwiseOpset) return a.apply(fmt::format("Bitwise{}", type), {b});
  Ints weights;
  for (int bit = 0; bit < std::min<int>(63, 8 * size_of(a.dtype)); ++bit) weights.push_back(int64_t{1} << bit);
  const Wire x = a.cast(DType::I64), y = b.cast(DType::I64), powers = a.writer->integers(weights);
  const Wire bits = bits_of(x, powers).apply(type, {bits_of(y, powers)}).cast(DType::I64);
  const Wire sign = (x < x.number(0)).apply(type, {y < y.number(0)}).cast(DType::I64);
  return (bits.apply("MatMul", {powers}) + sign * x.number(-0x1p63)).cast(a.dtype);
}

Wire atan2(const Wire& y, const Wire& x) {
  const auto is_negative = [](const Wire& each) { return each + each.number(1) / each < each.number(0); };
  const Wire zero = x.number(0),
             half_turn = where(is_negative(y), x.number(-std::numbers::pi), x.number(std::numbers::pi));
  const Wire is_diagonal = y.compute("Abs") == x.compute("Abs");
  const Wire slope = where(is_diagonal, y.compute("Sign") * x.compute("Sign"), y / x);
  return slope.cast(DType::F32).apply("Atan").cast(x.dtype) + where(is_negative(x), half_turn, zero);
}

/// With the sign of `a`.
Wire remainder(const Wire& a, const Wire& b) {
  return is_float(a.dtype) ? a.compute("Mod", {b}, {{"fmod", 1}}) : a - a / b * b;
}

Wire write_scalar(GraphWriter& w, const Operation& op, const Wires& in) {
  static const std::map<std::string_view, std::string_view> kComputed = {
      {expr::kAddOp, "Add"},     {expr::kSubOp, "Sub"},   {expr::kMulOp, "Mul"},     {expr::kDivOp, "Div"},
      {expr::kMinOp, "Min"},     {expr::kMaxOp, "Max"},   {expr::kMinimumOp, "Min"}, {expr::kMaximumOp, "Max"},
      {expr::kNegOp, "Neg"},     {expr::kAbsOp, "Abs"},   {expr::kPowOp, "Pow"},     {expr::kSqrtOp, "Sqrt"},
      {expr::kFloorOp, "Floor"}, {expr::kCeilOp, "Ceil"}, {expr::kRintOp, "Round"},  {expr::kSinOp, "Sin"},
      {expr::kCosOp, "Cos"},     {expr::kExpOp, "Exp"},   {expr::kLogOp, "Log"},     {expr::kTanhOp, "Tanh"},
      {expr::kErfOp, "Erf"}};
  if (kComputed.contains(op.name())) return in[0].compute(kComputed.at(op.name()), {in.begin() + 1, in.end()});
  if (op.has(Trait::Constant)) return w.constant(op.attr(kValueAttr).load());
  if (op.is(expr::kLtOp)) return in[0] < in[1];
  if (op.is(expr::kLeOp)) return in[0].compare("LessOrEqual", in[1]);
  if (op.is(expr::kEqOp)) return in[0] == in[1];
  if (op.is(expr::kNeOp)) return (in[0] == in[1]).apply("Not");
  if (op.is(expr::kAndOp)) return logical("And", in[0], in[1]);
  if (op.is(expr::kOrOp)) return logical("Or", in[0], in[1]);
  if (op.is(expr::kXorOp)) return logical("Xor", in[0], in[1]);
  if (op.is(expr::kFmaOp)) return in[0] * in[1] + in[2];
  if (op.is(expr::kRemOp)) return remainder(in[0], in[1]);
  if (op.is(expr::kAtan2Op)) return atan2(in[0], in[1]);
  if (op.is(expr::kSelectOp)) return where(in[0], in[1], in[2]);
  if (!op.is(expr::kCastOp)) fail("ONNX has no such op as {}", op.name());
  return in[0].cast(op.result()->dtype());
}

/// Runtimes have the activations in f32 and f16.
bool stays_whole(const Writing& c) { return c[0].dtype == DType::F32 || c[0].dtype == DType::F16; }

Wires whole(const Writing& c, std::string_view type, const Attributes& attributes = {}) {
  return stays_whole(c) ? Wires{c[0].apply(type, {}, attributes)} : write_formula(c);
}

Wires hard_sigmoid(const Writing& c) {
  return whole(c, "HardSigmoid", {{"alpha", c.attr(kSlopeAttr)}, {"beta", c.attr(kOffsetAttr)}});
}

Wires hard_swish(const Writing& c) {
  if (!stays_whole(c)) return write_formula(c);
  const bool is_usual = static_cast<float>(c.attr(kSlopeAttr)) == 1.0F / 6 && c.attr(kOffsetAttr) == 0.5;
  return {is_usual && c.w.opset() >= 14 ? c[0].apply("HardSwish") : c[0] * hard_sigmoid(c)[0]};
}

Wires gelu(const Writing& c) {
  return c.w.opset() < 20 ? write_formula(c)
                          : whole(c, "Gelu", {{"approximate", c.attr(kApproximateAttr) ? "tanh" : "none"}});
}

// ONNX's slope cannot broadcast the input to a larger shape.
Wires prelu(const Writing& c) {
  const bool fits = provably_same_shape(c.type(0), c.result()) ||
                    (c.op.operand(1)->constant() && c.type(0).has_rank() && c.type(1).rank() <= c.type(0).rank() &&
                     c.type(0).dims() == c.result().dims());
  return fits && stays_whole(c) ? Wires{c[0].apply("PRelu", {c[1]})} : write_formula(c);
}

Wires clamp(const Writing& c) {
  const auto is_scalar = [&](size_t index) { return c.type(index).has_rank() && c.type(index).rank() == 0; };
  return is_scalar(1) && is_scalar(2) && stays_whole(c) ? Wires{c[0].apply("Clip", {c[1], c[2]})} : write_formula(c);
}

Wires add(const Writing& c) {
  const Operation* layer = c.op.operand(0)->producer();
  return layer && bias_after(*layer) ? Wires{c[0]} : write_formula(c);
}

/// Integer division by zero gives zero here, but fails in ONNX Runtime, even on an empty dividend. A divisor that the
/// program checks is left unguarded, so that it still fails.
Wires division(const Writing& c, const std::function<Wire(const Wire& divisor)>& divide) {
  if (is_float(c[0].dtype)) return write_formula(c);
  if (c.op.operand(1)->producer(tensor::kCheckOp) || !may_be_zero(c.op.operand(1))) return {divide(c[1])};
  const Wire zero = c[1].number(0), is_zero = c[1] == zero;
  return {where(is_zero, zero, divide(where(is_zero, c[1].number(1), c[1])))};
}

Wires div(const Writing& c) {
  return division(c, [&](const Wire& divisor) { return c[0] / divisor; });
}

Wires mod(const Writing& c) {
  return division(c, [&](const Wire& divisor) { return c[0].compute("Mod", {divisor}); });
}

Wires floor_div(const Writing& c) {
  const auto is_size = [&](size_t index) {
    const auto& elements = c.op.operand(index)->facts().elements;
    return elements && std::ranges::all_of(*elements, &Dim::is_nonnegative);
  };
  return division(c, [&](const Wire& divisor) {
    return (is_size(0) && is_size(1) ? c[0] : c[0] - c[0].compute("Mod", {divisor})) / divisor;
  });
}

}  // namespace

Wires write_formula(const Writing& c) {
  Block scratch(c.op.context());
  for (const Wire& operand : c.operands) scratch.add_argument(Type::scalar(wide(operand.dtype)));
  Builder b(scratch);
  const Value* result = c.op.def().formula(b, c.op, scratch.arguments());
  // A one-op formula rounds once in any dtype, so it needs no casts.
  const auto is_f16_or_bool = [](const Wire& x) { return x.dtype == DType::F16 || x.dtype == DType::Bool; };
  const bool stays_half =
      std::distance(scratch.begin(), scratch.end()) == 1 && std::ranges::all_of(c.operands, is_f16_or_bool);
  std::unordered_map<const Value*, Wire> wires;
  for (const Value* element : scratch.arguments()) {
    wires[element] = stays_half ? c[element->index()] : c[element->index()].cast(element->dtype());
  }
  for (const Operation& op : scratch) {
    Wires operands;
    for (const Value* operand : op.operands()) operands.push_back(wires.at(operand));
    wires[op.result()] = write_scalar(c.w, op, operands);
  }
  return {wires.at(result).cast(c.result().dtype())};
}

Rules elementwise_rules() {
  using C = const Writing&;
  return {
      {tensor::kReluOp, [](C c) { return whole(c, "Relu"); }},
      {tensor::kSigmoidOp, [](C c) { return whole(c, "Sigmoid"); }},
      {tensor::kSiluOp, [](C c) { return stays_whole(c) ? Wires{c[0] * c[0].apply("Sigmoid")} : write_formula(c); }},
      {tensor::kNotOp, [](C c) { return c[0].dtype == DType::Bool ? Wires{c[0].apply("Not")} : write_formula(c); }},
      {tensor::kHardSigmoidOp, hard_sigmoid},
      {tensor::kHardSwishOp, hard_swish},
      {tensor::kGeluOp, gelu},
      {tensor::kPreluOp, prelu},
      {tensor::kClampOp, clamp},
      {tensor::kAddOp, add},
      {tensor::kDivOp, div},
      {tensor::kModOp, mod},
      {tensor::kFloorDivOp, floor_div}};
}

}  // namespace pirogue::onnx
