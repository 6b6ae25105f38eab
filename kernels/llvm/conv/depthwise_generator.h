#pragma once

#include "kernels/llvm/jit/jit.h"
#include "pir/operation.h"

namespace pirogue::jit {

/// Pixels of one output row whose sums stay in registers.
inline constexpr int64_t kDepthwiseTileWidth = 8;

/// One column of tiles of a channels-last depthwise convolution. Steps are in elements.
struct DepthwiseStrip {
  const void* image;
  /// For each vector of channels: the filter's taps, then the other arguments of the epilogue.
  const float* packed;
  /// One vector, which is read in place of the padding.
  const float* zeros;
  void* result;
  int64_t channels, image_height, image_width, kernel_height, stride_y, result_row_step;
  /// Where the first window starts in the image; negative in the padding.
  int64_t y, x;
  int64_t rows, columns;
};

/// What the code is specialised for.
struct DepthwiseKind {
  /// Sums are in f32.
  DType image_dtype, result_dtype;
  int64_t kernel_width, stride_x;
  /// Whether the last vector of channels steps back over some that are done, and so needs no mask.
  bool overlaps;
};

using DepthwiseFunction = void (*)(const DepthwiseStrip*);

/// Generates a `DepthwiseFunction`. `epilogue` is a formula that takes the sum, then a number for each channel for each
/// further argument.
llvm::Function* generate_depthwise(const DepthwiseKind& kind, const Block& epilogue, llvm::Module& module);

}  // namespace pirogue::jit
