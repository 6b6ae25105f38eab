// Conversions between real numbers and levels.

#include "dialects/tensor/quantization.h"

#include "dialects/expr/ops.h"
#include "dialects/expr/scalar.h"
#include "dialects/tensor/definitions.h"

namespace pirogue::tensor {
namespace {

using expr::Scalar;

void infer_quantize(Inference& c) {
  float_tensor(c, 0);
  same_dtype(c, 0, 3);
  const DType to = c.attr(kToAttr);
  if (!is_integer(to) || size_of(to) > 2) fail("cannot quantise to {}", to);
  const Ints& range = c.attr(kRangeAttr);
  const auto fits = [&](int64_t level) { return wrap_to(to, level) == level; };
  if (!range.empty() && (range.size() != 2 || range[0] > range[1] || !fits(range[0]) || !fits(range[1]))) {
    fail("{} is no range of {}", bracketed(range), to);
  }
  c.add_result(broadcast_operands(c, to));
}

// An f32 near 1.5 * 2^23 has no fraction, so adding that rounds to even and leaves the integer in the low bits.
Value* quantize_formula(Builder& b, const Operation& op, const Values& elements) {
  constexpr double kRounder = 0x1.8p23;
  const Scalar x(b, elements[0]), scale(b, elements[1]), zero = Scalar(b, elements[2]).cast(DType::F32);
  Scalar steps = (op.attr(kMultipliesAttr) ? x * scale : x / scale).cast(op.operand(0)->dtype()).widened();
  if (!op.attr(kHalfToEvenAttr)) {
    const Scalar whole = Scalar::apply(expr::kFloorOp, {abs(steps)}),
                 size = select(abs(steps) - whole >= 0.5, whole + 1, whole);
    steps = select(steps < 0, -size, size);
  } else if (steps.dtype() == DType::F64) {
    steps = Scalar::apply(expr::kRintOp, {steps});
  }
  const auto [low, high] = level_range(op);
  const Scalar bounded =
      at_most(at_least(static_cast<double>(low) - zero, steps.cast(DType::F32)), static_cast<double>(high) - zero);
  return (bounded + kRounder + zero).bitcast(DType::I32).value();
}

void infer_dequantize(Inference& c) {
  if (!is_integer(c.tensor(0).dtype())) fail("takes integers, found {}", c.tensor(0));
  float_tensor(c, 1);
  c.add_result(broadcast_operands(c, same_dtype(c, 1, 3)));
}

Value* dequantize_formula(Builder& b, const Operation& /*op*/, const Values& elements) {
  const Scalar level(b, elements[0]), scale(b, elements[1]), zero(b, elements[2]);
  return (((size_of(level.dtype()) < sizeof(int32_t) ? level.cast(DType::I32) : level).cast(scale.dtype()) - zero) *
          scale)
      .value();
}

Values dequantize_gradient(const Backward& g) {
  return {nullptr, sum_to(g.dy() * (g.dy().like(g.x(0)) - g.x(2)), g.x(1)), sum_to(-g.dy() * g.x(1), g.x(2))};
}

void infer_unpack(Inference& c) {
  const Type& bytes = c.tensor(0);
  if (bytes.dtype() != DType::U8 || !is_8_bits(c.attr(kToAttr))) fail("cannot unpack {} to {}", bytes, c.attr(kToAttr));
  if (!bytes.has_rank()) return c.add_result(Type::unranked(c.attr(kToAttr)));
  Dims dims = bytes.dims();
  dims[bytes.axis(-1)] = bytes.dim(-1) * 2;
  c.add_result(Type::tensor(c.attr(kToAttr), std::move(dims)));
}

Values expand_unpack(Builder& b, const Operation& op) {
  const Term bytes = Term(b, op.operand(0)).unsqueeze({-1});
  const Term nibbles = concat({bytes % 16, bytes / 16}, -1).flatten(-2).cast(op.attr(kToAttr));
  return {is_signed(nibbles.dtype()) ? select(nibbles < 8, nibbles, nibbles - 16) : nibbles};
}

}  // namespace

Term quantize(const Term& x, const Term& scale, const Term& zero, DType to, Attributes attributes) {
  attributes.push_back({kToAttr, to});
  return x.apply(kQuantizeOp, {x.like(scale), x.like(zero)}, attributes);
}

Term dequantize(const Term& levels, const Term& scale, const Term& zero) {
  return levels.apply(kDequantizeOp, {scale, scale.like(zero)});
}

std::pair<int64_t, int64_t> level_range(const Operation& quantize) {
  if (const Ints& range = quantize.attr(kRangeAttr); !range.empty()) return {range[0], range[1]};
  const DType dtype = quantize.attr(kToAttr);
  const int64_t count = int64_t{1} << (8 * size_of(dtype)), low = is_signed(dtype) ? -count / 2 : 0;
  return {low, low + count - 1};
}

void add_quantization_ops(Dialect& dialect) {
  dialect.ops.push_back({.name = kQuantizeOp,
                         .operands = 3,
                         .attrs = {kToAttr, {kRangeAttr, Ints{}}, {kHalfToEvenAttr, true}, {kMultipliesAttr, false}},
                         .traits = Trait::Elementwise,
                         .infer = infer_quantize,
                         .formula = quantize_formula,
                         .is_sensitive = always,
                         .operand_names = {"x", "scale", "zero"},
                         .summary = "`round(x / scale) + zero`, or with `multiplies` `round(x * scale) + zero`, "
                                    "saturated to `range` or else to the dtype `to`. "
                                    "The zero point is a whole number in a float. NaN gives the lowest level."});
  dialect.ops.push_back({.name = kDequantizeOp,
                         .operands = 3,
                         .traits = Trait::Elementwise,
                         .infer = infer_dequantize,
                         .gradient = gradient_by<dequantize_gradient>,
                         .formula = dequantize_formula,
                         .is_sensitive = always,
                         .operand_names = {"levels", "scale", "zero"},
                         .summary = "`(levels - zero) * scale`. Broadcasting gives scales per tensor, per channel or, "
                                    "between two reshapes, per block. "
                                    "That of a constant is folded only when kernels are chosen."});
  dialect.ops.push_back({.name = kUnpackNibblesOp,
                         .operands = 1,
                         .attrs = {kToAttr},
                         .infer = infer_unpack,
                         .expand = expand_unpack,
                         .operand_names = {"bytes"},
                         .summary = "Each u8 becomes two 4-bit integers on the last axis, the low one first, in u8 or "
                                    "i8. It is folded as `dequantize` is."});
}

}  // namespace pirogue::tensor
