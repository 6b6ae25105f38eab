#pragma once

#include "dialects/attributes.h"

/// The ops that code outside the table refers to.
namespace pirogue::paddle {

inline constexpr OpName kAdamWOp("paddle.adamw");
inline constexpr OpName kArrayPopOp("paddle.array_pop");
inline constexpr OpName kAssignOp("paddle.assign");
inline constexpr OpName kAssignValueOp("paddle.assign_value");
inline constexpr OpName kBatchNormOp("paddle.batch_norm");
inline constexpr OpName kBatchNormTrainOp("paddle.batch_norm_train");
inline constexpr OpName kCastOp("paddle.cast");
inline constexpr OpName kConcatOp("paddle.concat");
inline constexpr OpName kDequantizeLinearOp("paddle.dequantize_linear");
inline constexpr OpName kEinsumOp("paddle.einsum");
inline constexpr OpName kElementwiseAddOp("paddle.elementwise_add");
inline constexpr OpName kElementwiseMaxOp("paddle.elementwise_max");
inline constexpr OpName kElementwiseMinOp("paddle.elementwise_min");
inline constexpr OpName kFillConstantOp("paddle.fill_constant");
inline constexpr OpName kIndexPutOp("paddle.index_put");
inline constexpr OpName kLogicalNotOp("paddle.logical_not");
inline constexpr OpName kMomentumOp("paddle.momentum");
inline constexpr OpName kMovingAverageAbsMaxScaleOp("paddle.moving_average_abs_max_scale");
inline constexpr OpName kQuantizeLinearOp("paddle.quantize_linear");
inline constexpr OpName kReshape2Op("paddle.reshape2");
inline constexpr OpName kSgdOp("paddle.sgd");
inline constexpr OpName kSliceOp("paddle.slice");
inline constexpr OpName kSplitOp("paddle.split");
inline constexpr OpName kStridedSliceOp("paddle.strided_slice");
inline constexpr OpName kSumOp("paddle.sum");
inline constexpr OpName kWarpCtcOp("paddle.warpctc");
inline constexpr OpName kWriteToArrayOp("paddle.write_to_array");

}  // namespace pirogue::paddle
