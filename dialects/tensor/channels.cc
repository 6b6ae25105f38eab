#include "dialects/tensor/channels.h"

#include "dialects/tensor/ops.h"
#include "dialects/tensor/window.h"

namespace pirogue::tensor {

std::optional<Channels> channels_of(const Operation& op) {
  const bool is_convolution = op.is(kConvOp) || op.is(kConvTransposeOp) || op.is(kIntegerConvOp);
  const bool is_matmul = op.is(kMatmulOp) || op.is(kIntegerMatmulOp);
  if ((!is_convolution && !is_matmul && !op.is(kQuantizedMatmulOp)) || !op.result()->type().has_rank()) {
    return std::nullopt;
  }
  if (is_matmul && op.operand(1)->type().rank() != 2) return std::nullopt;
  const Type& result = op.result()->type();
  const int64_t axis = is_convolution && op.attr(kLayoutAttr) == kChannelsFirst ? 1 - result.rank() : -1;
  if (!result.dim(axis).is_constant() || result.dim(axis) == 0) return std::nullopt;
  return Channels{axis, result.dim(axis).value()};
}

bool is_per_channel_constant(const Value* value, const Operation& op) {
  const auto channels = channels_of(op);
  if (!channels || !value->constant()) return false;
  const Type& type = value->type();
  if (type.rank() > op.result()->type().rank()) return false;
  const int64_t size = value->constant()->size();
  return size == 1 || (size == channels->count && type.rank() >= -channels->axis && type.dim(channels->axis) == size);
}

Value* other_operand(const Operation& op, const Value* one) { return op.operand(op.operand(0) == one ? 1 : 0); }

}  // namespace pirogue::tensor
