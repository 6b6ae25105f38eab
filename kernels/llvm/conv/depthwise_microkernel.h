#pragma once

#include "kernels/llvm/gemm/epilogue_writer.h"
#include "kernels/llvm/jit/microkernel.h"

/// One strip of a channels-last depthwise convolution: a few rows of the result, one tile wide, in all channels.
namespace pirogue::jit {

/// The pixels of one row whose accumulators stay in registers.
inline constexpr int64_t kDepthwiseTileWidth = 8;

struct DepthwiseBuffers {
  const void* image;
  /// For each vector of channels, its taps.
  const float* filter;
  /// From the strip's first pixel. There are no residuals.
  EpilogueBuffers result;
};

struct DepthwiseSizes {
  int64_t channels, image_height, image_width, kernel_height, stride_y;
  /// Where the first window starts in the padded image.
  int64_t y, x;
  int64_t pad_top, pad_left;
  /// Of the strip; and from one of its rows or columns to the next in the result, in elements.
  int64_t rows, columns, row_stride, column_stride;
  /// Of an image in u8.
  int64_t zero_point;
};

/// What the code is specialised for.
struct DepthwiseConfig {
  DType image_dtype, result_dtype;
  int64_t kernel_width, stride_x;
  /// The last vector of channels overlaps the one before, and so needs no mask. False if there is less than one.
  bool overlaps;
};

Microkernel depthwise_microkernel(const DepthwiseConfig& config, const Epilogue& epilogue);

}  // namespace pirogue::jit
