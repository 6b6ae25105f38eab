#pragma once

#include "kernels/llvm/conv/conv_shape.h"
#include "kernels/llvm/gemm/gemm.h"

namespace pirogue::jit {

inline constexpr int64_t kBytesPerWord = 4;

/// Presents the windows of a block of pixels as rows of A. The lines of the image that the block needs are copied with
/// their padding, unless there is none and a pixel is f32 or whole words of bytes already.
class Windows {
 public:
  /// With `is_planar`, the image has its channels first.
  Windows(DType dtype, const ConvShape& shape, bool is_planar, int64_t block_rows);

  int64_t pixels_per_image() const { return y_.output * x_.output; }
  size_t scratch_bytes() const { return is_copied_ ? planes_ * max_lines_ * line_ * kBytesPerWord : 0; }

  /// `pixels` are numbered within `image`. `rows` has room for an offset for each. Every byte of padding is `fill`.
  ABlock block(const Call& call, int64_t image, Range pixels, int64_t* rows, uint8_t fill = 0) const;

 private:
  void copy_lines(const void* images, int64_t image, Range lines, uint8_t fill, float* to) const;
  void copy_pixels(const void* images, int64_t first, uint8_t fill, float* to) const;

  DType dtype_;
  ConvAxis y_, x_;
  int64_t planes_, channels_;
  /// In words: one plane's pixel, and a line as A sees it.
  int64_t pixel_, line_;
  int64_t max_lines_, segment_size_;
  bool is_copied_;
  Ints segments_;
};

}  // namespace pirogue::jit
