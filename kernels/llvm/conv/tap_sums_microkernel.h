#pragma once

#include "kernels/llvm/jit/microkernel.h"
#include "kernels/partition.h"

/// For each tap of a channels-last depthwise filter: the sum of `dy * x` over a block of the result's pixels.
namespace pirogue::jit {

struct TapSumsBuffers {
  /// Both begin at the block's first image.
  const float *dy, *x;
  /// For each line of the filter, the rows of the result at which it lies in the image.
  const Range* rows_inside;
  /// [taps, padded channels], which it adds to. The last vector is of the last channels, as `overlaps` says.
  float* totals;
};

struct TapSumsSizes {
  int64_t channels, padded_channels, first_channel, end_channel;
  int64_t x_height, x_width, dy_height, dy_width;
  int64_t kernel_height, stride_y, pad_top, pad_left;
  /// The block.
  int64_t images, first_row, end_row, first_column, end_column;
};

struct TapSumsConfig {
  int64_t kernel_width, stride_x;
  /// The last vector of channels overlaps the one before, and so needs no mask. False if there is less than one.
  bool overlaps;
};

Microkernel tap_sums_microkernel(const TapSumsConfig& config);

}  // namespace pirogue::jit
