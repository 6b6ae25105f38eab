#include "dialects/tensor/channels.h"

#include "dialects/tensor/ops.h"
#include "dialects/tensor/window.h"

namespace pirogue::tensor {

std::optional<Channels> channels_of(const Operation& layer) {
  const bool is_convolution = layer.is(kConvOp) || layer.is(kConvTransposeOp);
  if ((!is_convolution && !layer.is(kMatmulOp)) || !layer.result()->type().has_rank()) return std::nullopt;
  if (!is_convolution && layer.operand(1)->type().rank() != 2) return std::nullopt;
  const Type& result = layer.result()->type();
  const int64_t axis = is_convolution && layer.attr(kLayoutAttr) == kChannelsFirst ? 1 - result.rank() : -1;
  if (!result.dim(axis).is_constant() || result.dim(axis) == 0) return std::nullopt;
  return Channels{axis, result.dim(axis).value()};
}

bool is_per_channel_constant(const Value* value, const Operation& layer) {
  const auto channels = channels_of(layer);
  if (!channels || !value->constant()) return false;
  const Type& type = value->type();
  if (type.rank() > layer.result()->type().rank()) return false;
  const int64_t size = value->constant()->size();
  return size == 1 || (size == channels->count && type.rank() >= -channels->axis && type.dim(channels->axis) == size);
}

Value* other_operand(const Operation& op, const Value* one) { return op.operand(op.operand(0) == one ? 1 : 0); }

}  // namespace pirogue::tensor
