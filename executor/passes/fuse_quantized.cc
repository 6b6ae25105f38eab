#include "executor/passes/fuse_quantized.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "dialects/tensor/quantization.h"
#include "dialects/tensor/transforms/canonicalize_levels.h"
#include "dialects/tensor/transforms/fold_shapes.h"
#include "dialects/tensor/window.h"
#include "executor/passes/fold_constants.h"
#include "executor/passes/quantized_constant.h"
#include "kernels/evaluate.h"
#include "pir/cleanup.h"
#include "pir/rewriter.h"
#include "pir/walk.h"

namespace pirogue {
namespace {

using namespace tensor;

bool is_quantized_layer(const Operation& op) {
  return op.is(kIntegerMatmulOp) || op.is(kIntegerConvOp) || op.is(kQuantizedMatmulOp);
}

class Fuser {
 public:
  explicit Fuser(const KernelRegistry& registry) : registry_(registry) {}

  /// In whichever layout. On a device, the layer is better computed there in floats.
  bool has_kernel(Operation& layer) const {
    return !registry_.device() && std::ranges::any_of(registry_.backends(), [&](const std::string& backend) {
      KernelKey key = key_of(layer, backend);
      if (!key.layout.empty()) key.layout = kChannelsLast;
      const KernelDef* def = registry_.find(key);
      return def && (!def->claim || !def->claim(layer).empty());
    });
  }

  bool fuse(Rewriter& b, const Operation& layer) {
    const bool is_matmul = layer.is(kMatmulOp);
    auto weights =
        layer.result()->dtype() == DType::F32 ? QuantizedConstant::of(layer.operand(1), registry_) : std::nullopt;
    if (!weights || !layer.result()->type().has_rank()) return false;
    if (is_matmul && (weights->levels.shape().size() != 2 || layer.attr(kTransposeLeftAttr))) return false;
    if (is_matmul && layer.attr(kTransposeRightAttr)) weights = weights->transposed();
    Value* fused = as_integer_layer(b, layer, *weights);
    if (!fused && is_matmul) fused = by_blocks(b, layer, *weights);
    return fused && b.replace(fused);
  }

  /// The sums of a fused layer are rounded otherwise than the model's anyway, so a reciprocal may requantise them.
  bool avoid_division(Rewriter& b, const Operation& quantize) const {
    const auto scale = constant_number(quantize.operand(1));
    if (quantize.attr(kMultipliesAttr) || !scale || *scale < 0x1p-100 || *scale > 0x1p100 ||
        quantize.operand(0)->dtype() != DType::F32 || !follows_fused_layer(quantize.operand(0), kMaxEpilogueDepth)) {
      return false;
    }
    Attributes attributes = quantize.attrs();
    attributes.push_back({kMultipliesAttr, true});
    return b.replace(
        b(kQuantizeOp, {quantize.operand(0), 1 / Term(b, quantize.operand(1)), quantize.operand(2)}, attributes));
  }

 private:
  static constexpr int kMaxEpilogueDepth = 8;

  bool follows_fused_layer(const Value* value, int depth) const {
    const Operation* op = value->producer();
    return fused_.contains(op) ||
           (op && op->def().formula && depth > 0 &&
            std::ranges::any_of(op->operands(), [&](const Value* x) { return follows_fused_layer(x, depth - 1); }));
  }

  /// In i32, if it is surely a level.
  static Value* zero_of(Builder& b, const Operation& dequantize) {
    Value* zero = dequantize.operand(2);
    const auto number = constant_number(zero);
    if (number) {
      return *number == std::floor(*number) && *number >= 0 && *number <= UINT8_MAX ? scalar(b, DType::I32, *number)
                                                                                    : nullptr;
    }
    const Operation* widening = zero->producer(kCastOp);
    return widening && widening->operand(0)->dtype() == DType::U8 ? cast(b, widening->operand(0), DType::I32) : nullptr;
  }

  Value* as_integer_layer(Builder& b, const Operation& layer, const QuantizedConstant& weights) {
    const Operation* input = layer.operand(0)->producer(kDequantizeOp);
    if (!input || !is_per_tensor(*input) || input->operand(0)->dtype() != DType::U8) return nullptr;
    const bool is_matmul = layer.is(kMatmulOp);
    const auto channels = weights.along(is_matmul ? 1 : 0);
    Value* zero = channels ? zero_of(b, *input) : nullptr;
    if (!zero) return nullptr;
    const Shape shape = {std::ssize(channels->first)};
    Attributes attributes = is_matmul ? Attributes() : layer.attrs();
    attributes.push_back({kToAttr, DType::F32});
    const Term sums(b, b(is_matmul ? kIntegerMatmulOp : kIntegerConvOp,
                         {input->operand(0), constant(b, weights.levels), zero,
                          constant(b, Tensor::of_floats(DType::I32, shape, channels->second))},
                         attributes));
    Operation* fused = static_cast<Value*>(sums)->producer();
    if (!has_kernel(*fused)) return nullptr;
    fused_.insert(fused);
    const Term scales = sums.with(input->operand(1)) * sums.constant(shape, channels->first);
    return sums * (is_matmul || layer.attr(kLayoutAttr) == kChannelsLast
                       ? scales
                       : sums.with(along_axis(b, scales, 1, sums.rank())));
  }

  Value* by_blocks(Builder& b, const Operation& matmul, const QuantizedConstant& weights) const {
    const auto blocks =
        matmul.operand(0)->type().dim(-1) == weights.levels.shape()[0] ? weights.in_blocks() : std::nullopt;
    if (!blocks) return nullptr;
    Values operands = {matmul.operand(0)};
    for (const Tensor& operand : blocks->first) operands.push_back(constant(b, operand));
    Value* result = b(kQuantizedMatmulOp, operands, {{kBitsAttr, blocks->second}});
    return has_kernel(*result->producer()) ? result : nullptr;
  }

  const KernelRegistry& registry_;
  std::unordered_set<const Operation*> fused_;
};

bool unpack_constant(Rewriter& b, const Operation& unpack) {
  if (!unpack.operand(0)->constant()) return false;
  const Tensor bytes = unpack.operand(0)->constant()->load(),
               levels(unpack.attr(kToAttr), unpack.result()->type().static_shape().value());
  const int sign = is_signed(levels.dtype()) ? 8 : 0;
  for (int64_t i = 0; i < levels.size(); ++i) {
    levels.data()[i] =
        static_cast<std::byte>(((std::to_integer<int>(bytes.data()[i / 2] >> (i % 2 * 4)) & 15) ^ sign) - sign);
  }
  return b.replace(constant(b, levels));
}

/// However much that adds to the program: each call would otherwise need the same memory.
void widen_constants(Program& program, const KernelRegistry& registry) {
  const auto widen = [&](Rewriter& b, const Operation& op) {
    if (op.is(kCastOp) && !is_8_bits(op.operand(0)->dtype())) return false;
    if (!std::ranges::all_of(op.operands(), [](const Value* operand) { return operand->constant(); })) return false;
    std::vector<Tensor> operands;
    for (const Value* operand : op.operands()) operands.push_back(operand->constant()->load());
    return b.replace(constant(b, evaluate(registry, op, operands)[0]));
  };
  apply_patterns(program.body(), {{kDequantizeOp, widen}, {kCastOp, widen}});
}

}  // namespace

void fuse_quantized(Program& program, const KernelRegistry& registry) {
  Block& body = program.body();
  const auto has_levels = [](const Operation* op) {
    return is_quantized_layer(*op) || op->is(kDequantizeOp) || op->is(kUnpackNibblesOp);
  };
  if (std::ranges::none_of(all_ops(body), has_levels)) return;
  const auto clean_up = [&] {
    eliminate_dead_code(body);
    fold_constants(program, registry);
    eliminate_common_subexpressions(body);
  };
  // Zero points that the first round has moved are folded before the second compares them.
  for (int round = 0; round < 2; ++round) {
    canonicalize_levels(program);
    clean_up();
  }
  Fuser fuser(registry);
  rewrite(body, [&](Rewriter& b, Operation& op) {
    return is_quantized_layer(op) && !fuser.has_kernel(op) && b.replace(op.def().expand(b, op));
  });
  apply_patterns(body, {{kUnpackNibblesOp, unpack_constant}});
  fold_shapes(program);
  clean_up();
  for (Operation* op : all_ops(body)) {
    if (!op->is(kMatmulOp) && !op->is(kConvOp)) continue;
    Rewriter b(*op);
    fuser.fuse(b, *op);
  }
  apply_patterns(body, {{kQuantizeOp, [&](Rewriter& b, const Operation& op) { return fuser.avoid_division(b, op); }}});
  eliminate_dead_code(body);
  widen_constants(program, registry);
  clean_up();
}

void sink_dequantizes(Program& program) {
  for (Operation* op : all_ops(program.body())) {
    if (!op->is(kDequantizeOp) || !is_8_bits(op->operand(0)->dtype()) || op->operand(0)->constant()) continue;
    for (const auto& [user, index] : std::vector(op->result()->uses())) {
      if (&user->block() != &op->block() || user->has(Trait::Terminator)) continue;
      ValueMap same;
      user->set_operand(index, Builder(*user).clone(*op, same).result());
    }
    if (!op->is_used()) op->erase();
  }
}

}  // namespace pirogue
