#include "dialects/tensor/transforms/canonicalize_levels.h"

#include <algorithm>
#include <cmath>

#include "dialects/tensor/quantization.h"
#include "dialects/tensor/window.h"
#include "pir/rewriter.h"

namespace pirogue::tensor {
namespace {

constexpr int64_t kSignBit = 128;

bool is_quantized_table(const Value* value) {
  const Operation* op = value->producer();
  if (!op || !value->type().static_shape() || value->type().rank() < 2) return false;
  if (op->is(kDequantizeOp) || op->is(kUnpackNibblesOp) || op->has(Trait::View)) {
    const Value* inner = op->operand(0);
    const bool keeps_rows =
        inner->type().has_rank() && inner->type().rank() >= 2 && inner->type().dim(0) == value->type().dim(0);
    return keeps_rows && (is_quantized_table(inner) || (inner->constant() && !op->has(Trait::View))) &&
           (op->has(Trait::View) || inner->type().rank() == value->type().rank());
  }
  return false;
}

bool gather_first(Rewriter& b, const Operation& gather) {
  const Term table(b, gather.operand(0));
  if (!is_quantized_table(table) || table.type().axis(gather.attr(kAxisAttr)) != 0) return false;
  const Operation& op = *gather.operand(0)->producer();
  const auto rows_of = [&](Value* x) {
    return table.with(b(kGatherOp, {x, gather.operand(1)}, {{kNegativeWrapsAttr, gather.attr(kNegativeWrapsAttr)}}));
  };
  if (op.has(Trait::View)) {
    const Shape shape = table.type().static_shape().value();
    return b.replace(
        rows_of(op.operand(0))
            .reshape({table.with(gather.operand(1)).shape(), table.integers({shape.begin() + 1, shape.end()})}));
  }
  Values operands = op.operands();
  for (Value*& operand : operands) {
    if (operand->type().rank() < table.rank()) continue;
    operand = operand->type().dim(0) == table.type().dim(0) ? rows_of(operand) : table.with(operand).squeeze({0});
  }
  return b.replace(b(op.name(), operands, op.attrs()));
}

bool rearrange_levels(Rewriter& b, const Operation& op) {
  const Operation* dequantize = op.operand(0)->producer(kDequantizeOp);
  if (!dequantize || !is_per_tensor(*dequantize) || dequantize->operand(0)->constant()) return false;
  Values operands = op.operands();
  operands[0] = dequantize->operand(0);
  return b.replace(
      b(kDequantizeOp, {b(op.name(), operands, op.attrs()), dequantize->operand(1), dequantize->operand(2)}));
}

/// Whether `quantize` gives back each level that `dequantize` may read.
bool undoes(const Operation& quantize, const Operation& dequantize) {
  const auto step = constant_number(dequantize.operand(1)), factor = constant_number(quantize.operand(1)),
             zero = constant_number(quantize.operand(2));
  const Value* levels = dequantize.operand(0);
  if (!is_per_tensor(quantize) || !is_per_tensor(dequantize) || !step || !factor || !zero ||
      zero != constant_number(dequantize.operand(2)) || levels->dtype() != quantize.result()->dtype() ||
      !is_8_bits(levels->dtype()) || dequantize.result()->dtype() != DType::F32) {
    return false;
  }
  const Operation* source = levels->producer(kQuantizeOp);
  const bool covers = level_range(quantize).second - level_range(quantize).first == UINT8_MAX ||
                      (source && level_range(*source) == level_range(quantize));
  const double ratio = quantize.attr(kMultipliesAttr) ? *step * *factor : *step / *factor;
  return covers && *step > 0x1p-100 && *step < 0x1p100 && std::abs(ratio - 1) < 1e-6;
}

bool drop_round_trip(Rewriter& b, const Operation& quantize) {
  const Operation* pool = quantize.operand(0)->producer(kPoolOp);
  const Operation* dequantize = (pool ? pool : &quantize)->operand(0)->producer(kDequantizeOp);
  if (!dequantize || !undoes(quantize, *dequantize)) return false;
  Value* levels = dequantize->operand(0);
  if (!pool) return b.replace(levels);
  return pool->attr(kKindAttr) == Reduction::Max && levels->dtype() == DType::U8 &&
         b.replace(b(kPoolOp, {levels}, pool->attrs()));
}

/// Levels in i8, moved up by 128.
Value* as_unsigned(Builder& b, Value* levels) {
  const Operation* source = levels->producer(kQuantizeOp);
  if (!source) return Term(b, levels).cast(DType::U8).apply(kXorOp, {kSignBit});
  Attributes attributes = source->attrs();
  const auto [low, high] = level_range(*source);
  attributes.insert(attributes.end(), {{kToAttr, DType::U8}, {kRangeAttr, Ints{low + kSignBit, high + kSignBit}}});
  return b(kQuantizeOp, {source->operand(0), source->operand(1), Term(b, source->operand(2)) + kSignBit}, attributes);
}

bool make_unsigned(Rewriter& b, const Operation& op) {
  Values operands = op.operands();
  if (operands[0]->dtype() != DType::I8 || operands[0]->constant() || is_half(operands[2]->dtype())) return false;
  if (op.is(kDequantizeOp) &&
      (!operands[0]->producer(kQuantizeOp) || is_half(operands[0]->producer()->operand(0)->dtype()))) {
    return false;
  }
  operands[0] = as_unsigned(b, operands[0]);
  operands[2] = Term(b, operands[2]) + kSignBit;
  return b.replace(b(op.name(), operands, op.attrs()));
}

bool give_floats(Rewriter& b, const Operation& op) {
  const Operation* layer = op.operand(0)->sole_user() ? op.operand(0)->producer() : nullptr;
  if (!layer || (!layer->is(kIntegerMatmulOp) && !layer->is(kIntegerConvOp)) || &layer->block() != &op.block() ||
      layer->attr(kToAttr) != DType::I32 || op.result()->dtype() != DType::F32) {
    return false;
  }
  Attributes attributes = layer->attrs();
  attributes.push_back({kToAttr, DType::F32});
  b.set_origin(layer->describe());
  return b.replace(b(layer->name(), layer->operands(), attributes));
}

// The kernel of a depthwise layer takes its bias in the epilogue.
bool split_off_bias(Rewriter& b, const Operation& conv) {
  if (conv.operands().size() <= kIntegerBias || conv.attr(kGroupsAttr) == 1 || conv.attr(kToAttr) != DType::F32) {
    return false;
  }
  const Value* bias = conv.operand(kIntegerBias);
  const auto is_exact = [](int64_t x) { return std::abs(x) <= 1 << 24; };
  if (!bias->constant() || !std::ranges::all_of(bias->constant()->ints(), is_exact) ||
      conv.attr(kLayoutAttr) != kChannelsFirst) {
    return false;
  }
  const Term sums(b, b(kIntegerConvOp, {conv.operands().begin(), conv.operands().end() - 1}, conv.attrs()));
  return b.replace(
      sums + sums.with(along_axis(b, sums.like(sums.with(conv.operand(kIntegerBias))).flatten(), 1, sums.rank())));
}

}  // namespace

bool is_per_tensor(const Operation& op) {
  const auto is_number = [](const Value* x) { return x->type().has_rank() && x->type().rank() == 0; };
  return is_number(op.operand(1)) && is_number(op.operand(2));
}

void canonicalize_levels(Program& program) {
  apply_patterns(program.body(), {{kGatherOp, gather_first},
                                  {Trait::View, rearrange_levels},
                                  {kTransposeOp, rearrange_levels},
                                  {kDequantizeOp, make_unsigned},
                                  {kIntegerMatmulOp, make_unsigned},
                                  {kIntegerConvOp, make_unsigned},
                                  {kQuantizeOp, drop_round_trip},
                                  {kCastOp, give_floats},
                                  {kIntegerConvOp, split_off_bias}});
}

}  // namespace pirogue::tensor
