#pragma once

#include "dialects/tensor/matmul.h"
#include "kernels/llvm/jit/microkernel.h"
#include "kernels/registry.h"

/// The ways in which this back end computes a layer: a convolution, a matmul, a pooling or attention, with its
/// epilogue. `policy.cc` chooses among them.
namespace pirogue::jit {

struct Algorithm {
  Kernel (*compile)(const Site&);
  /// All that `compile` or its launches may use, whatever the shapes.
  Microkernels (*microkernels)(const Site&);
  /// The constant operands that it packs, and never reads in a call.
  std::vector<size_t> packed_operands;
};

/// A matmul by a constant matrix, or a 1x1 convolution.
extern const Algorithm kPackedGemm;
/// A 1x1 convolution that widens, and the one after it.
extern const Algorithm kBackToBackGemm;
/// An f32 matmul whose right operand is packed on each call; or a 1x1 convolution by a variable, or a gradient of one.
extern const Algorithm kDynamicGemm;
/// A GEMM whose rows of A are the windows of an image. The site may begin with a transpose to channels-last.
extern const Algorithm kDirectConv;
/// For each shape, Winograd's algorithm if that is faster and safe, or else the direct one.
extern const Algorithm kWinogradOrDirectConv;
/// It takes an integer convolution too, whose sums it makes exactly in f32.
extern const Algorithm kDepthwiseConv;
/// In f32, by a filter that is packed on each call; or the gradient of its input.
extern const Algorithm kDynamicDepthwise;
extern const Algorithm kDepthwiseFilterGradient;
/// A depthwise convolution and the 1x1 one after it.
extern const Algorithm kSeparableConv;
/// A transposed convolution whose windows tile its result.
extern const Algorithm kTransposedConv;
/// The same, where a whole window fits in a vector. It takes no epilogue.
extern const Algorithm kNarrowTransposedConv;
/// Any other, without groups, as a convolution for each phase of its strides.
extern const Algorithm kTransposedByPhases;
/// An integer matmul by a constant matrix, or an integer convolution without groups.
extern const Algorithm kIntegerGemm;
/// A matmul by weights that are quantised in blocks.
extern const Algorithm kBlockGemm;
extern const Algorithm kPooling;
/// It takes a `tensor.masked_attention` too.
extern const Algorithm kAttention;
extern const Algorithm kAttentionGradient;
extern const Algorithm kRope;
/// Rows of a large constant table, which is stored as narrow as it can be, or as the panels of a tied matmul.
extern const Algorithm kEmbedding;

/// `kDynamicGemm` splits a longer K into blocks, and then takes no epilogue.
inline constexpr int64_t kMaxUnsplitK = 1024;

/// Of a site that has two.
const Operation& second_conv_of(const Site& site);

/// The shape of a matmul, with the batch folded into M where B is one matrix and the rows of A are contiguous.
tensor::MatmulShape gemm_shape(const Operation& matmul, const Type& left, const Type& right);

}  // namespace pirogue::jit
