#pragma once

#include "kernels/llvm/conv/conv_shape.h"
#include "kernels/llvm/gemm/gemm.h"

namespace pirogue::jit {

inline constexpr int64_t kBytesPerWord = 4;

/// Presents the windows of a block of pixels as rows of A. The lines that the block needs are copied with their
/// padding, unless they have none and a pixel is f32 or whole words of bytes already. In 3-D, each slice of the result
/// counts as an image, and the slices of the input that it reads as its planes.
class Windows {
 public:
  /// With `is_planar`, the image has its channels first. With `groups`, a row holds the first group's channels.
  Windows(DType dtype, const ConvShape& shape, bool is_planar, int64_t block_rows, int64_t groups = 1);

  int64_t pixels_per_image() const { return y_.output * x_.output; }
  size_t scratch_bytes() const {
    return is_always_copied_ || y_.is_padded() ? planes_ * max_lines_ * line_ * kBytesPerWord : 0;
  }
  /// From the start of a window to one of its taps.
  int64_t offset_of(int64_t y, int64_t x) const { return y * y_.dilation * line_ + x * x_.dilation * pixel_; }

  /// `pixels` are numbered within `image`. `rows` has room for an offset for each. Every byte of padding is `fill`.
  ABlock block(const Call& call, int64_t image, Range pixels, int64_t* rows, uint8_t fill = 0) const;

 private:
  /// Counted through the batch. Negative in the padding.
  int64_t plane_of(int64_t image, int64_t plane) const;
  void copy_lines(const void* images, int64_t image, Range lines, uint8_t fill, float* to) const;
  void copy_pixels(const void* images, int64_t first, uint8_t fill, float* to) const;

  DType dtype_;
  bool is_planar_;
  ConvAxis z_, y_, x_;
  int64_t planes_, channels_;
  /// In words: one plane's pixel, and a line as A sees it.
  int64_t pixel_, line_;
  int64_t max_lines_, segment_size_;
  bool is_always_copied_;
  Ints segments_;
};

}  // namespace pirogue::jit
