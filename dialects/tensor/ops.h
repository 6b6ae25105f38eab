#pragma once

#include "dialects/attributes.h"

namespace pirogue::tensor {

inline constexpr std::string_view kDialect = "tensor";

// Element-wise.
inline constexpr OpName kAddOp("tensor.add");
inline constexpr OpName kSubOp("tensor.sub");
inline constexpr OpName kMulOp("tensor.mul");
inline constexpr OpName kDivOp("tensor.div");
inline constexpr OpName kFloorDivOp("tensor.floor_div");
inline constexpr OpName kModOp("tensor.mod");
inline constexpr OpName kMinOp("tensor.min");
inline constexpr OpName kMaxOp("tensor.max");
inline constexpr OpName kPowOp("tensor.pow");
inline constexpr OpName kClampOp("tensor.clamp");
inline constexpr OpName kLessOp("tensor.less");
inline constexpr OpName kLessEqualOp("tensor.less_equal");
inline constexpr OpName kEqualOp("tensor.equal");
inline constexpr OpName kNotEqualOp("tensor.not_equal");
inline constexpr OpName kAndOp("tensor.and");
inline constexpr OpName kOrOp("tensor.or");
inline constexpr OpName kXorOp("tensor.xor");
inline constexpr OpName kNotOp("tensor.not");
inline constexpr OpName kNegOp("tensor.neg");
inline constexpr OpName kAbsOp("tensor.abs");
inline constexpr OpName kFloorOp("tensor.floor");
inline constexpr OpName kCeilOp("tensor.ceil");
inline constexpr OpName kRoundOp("tensor.round");
inline constexpr OpName kSqrtOp("tensor.sqrt");
inline constexpr OpName kExpOp("tensor.exp");
inline constexpr OpName kLogOp("tensor.log");
inline constexpr OpName kSinOp("tensor.sin");
inline constexpr OpName kCosOp("tensor.cos");
inline constexpr OpName kTanhOp("tensor.tanh");
inline constexpr OpName kErfOp("tensor.erf");
inline constexpr OpName kAtan2Op("tensor.atan2");
inline constexpr OpName kLog1pOp("tensor.log1p");
inline constexpr OpName kExpm1Op("tensor.expm1");
inline constexpr OpName kReluOp("tensor.relu");
inline constexpr OpName kPreluOp("tensor.prelu");
inline constexpr OpName kSigmoidOp("tensor.sigmoid");
inline constexpr OpName kSiluOp("tensor.silu");
inline constexpr OpName kGeluOp("tensor.gelu");
inline constexpr OpName kHardSigmoidOp("tensor.hard_sigmoid");
inline constexpr OpName kHardSwishOp("tensor.hard_swish");
inline constexpr OpName kCastOp("tensor.cast");
inline constexpr OpName kSelectOp("tensor.select");

// Constants, sizes and checks.
inline constexpr OpName kConstantOp("tensor.constant");
inline constexpr OpName kShapeOp("tensor.shape");
inline constexpr OpName kSizesOp("tensor.sizes");
inline constexpr OpName kCheckOp("tensor.check");
inline constexpr OpName kIotaOp("tensor.iota");
inline constexpr OpName kCounterUniformOp("tensor.counter_uniform");
inline constexpr OpName kRandomOp("tensor.random");

// Views.
inline constexpr OpName kReshapeOp("tensor.reshape");
inline constexpr OpName kFlattenOp("tensor.flatten");
inline constexpr OpName kSqueezeOp("tensor.squeeze");
inline constexpr OpName kUnsqueezeOp("tensor.unsqueeze");

// Data movement.
inline constexpr OpName kTransposeOp("tensor.transpose");
inline constexpr OpName kBroadcastOp("tensor.broadcast");
inline constexpr OpName kConcatOp("tensor.concat");
inline constexpr OpName kSplitOp("tensor.split");
inline constexpr OpName kSliceOp("tensor.slice");
inline constexpr OpName kUpdateSliceOp("tensor.update_slice");
inline constexpr OpName kGatherOp("tensor.gather");
inline constexpr OpName kScatterOp("tensor.scatter");
inline constexpr OpName kOneHotOp("tensor.one_hot");

// Reductions and ordering.
inline constexpr OpName kReduceOp("tensor.reduce");
inline constexpr OpName kArgReduceOp("tensor.arg_reduce");
inline constexpr OpName kScanOp("tensor.scan");
inline constexpr OpName kTopKOp("tensor.top_k");
inline constexpr OpName kNonzeroOp("tensor.nonzero");
inline constexpr OpName kOrderRowsOp("tensor.order_rows");
inline constexpr OpName kSearchSortedOp("tensor.search_sorted");

// Contractions and windows.
inline constexpr OpName kMatmulOp("tensor.matmul");
inline constexpr OpName kInverseOp("tensor.inverse");
inline constexpr OpName kConvOp("tensor.conv");
inline constexpr OpName kConvTransposeOp("tensor.conv_transpose");
inline constexpr OpName kConvInputGradientOp("tensor.conv_input_gradient");
inline constexpr OpName kConvFilterGradientOp("tensor.conv_filter_gradient");
inline constexpr OpName kPoolOp("tensor.pool");
inline constexpr OpName kPoolGradientOp("tensor.pool_gradient");
inline constexpr OpName kAdaptivePoolOp("tensor.adaptive_pool");

// Quantisation.
inline constexpr OpName kQuantizeOp("tensor.quantize");
inline constexpr OpName kDequantizeOp("tensor.dequantize");
inline constexpr OpName kUnpackNibblesOp("tensor.unpack_nibbles");
inline constexpr OpName kIntegerMatmulOp("tensor.integer_matmul");
inline constexpr OpName kIntegerConvOp("tensor.integer_conv");
inline constexpr OpName kQuantizedMatmulOp("tensor.quantized_matmul");

// Sampling and detection.
inline constexpr OpName kResizeOp("tensor.resize");
inline constexpr OpName kInterpolateOp("tensor.interpolate");
inline constexpr OpName kSampleOp("tensor.sample");
inline constexpr OpName kBoxPoolOp("tensor.box_pool");
inline constexpr OpName kBoxPoolGradientOp("tensor.box_pool_gradient");
inline constexpr OpName kSuppressOp("tensor.suppress");

// Composites.
inline constexpr OpName kSoftmaxOp("tensor.softmax");
inline constexpr OpName kBatchNormOp("tensor.batch_norm");
inline constexpr OpName kLayerNormOp("tensor.layer_norm");
inline constexpr OpName kRmsNormOp("tensor.rms_norm");
inline constexpr OpName kRopeOp("tensor.rope");
inline constexpr OpName kAttentionOp("tensor.attention");
inline constexpr OpName kRecurrentOp("tensor.recurrent");

// Composites that `simplify` expands, so that other passes and the back ends never see them.
inline constexpr OpName kTanOp("tensor.tan");
inline constexpr OpName kAsinOp("tensor.asin");
inline constexpr OpName kAcosOp("tensor.acos");
inline constexpr OpName kAtanOp("tensor.atan");
inline constexpr OpName kTruncOp("tensor.trunc");
inline constexpr OpName kFmodOp("tensor.fmod");
inline constexpr OpName kRavelIndicesOp("tensor.ravel_indices");
inline constexpr OpName kGatherElementsOp("tensor.gather_elements");
inline constexpr OpName kScatterElementsOp("tensor.scatter_elements");
inline constexpr OpName kMaxPoolWithIndicesOp("tensor.max_pool_with_indices");
inline constexpr OpName kMaskedAttentionOp("tensor.masked_attention");
inline constexpr OpName kMaskedAttentionGradientOp("tensor.masked_attention_gradient");

}  // namespace pirogue::tensor
