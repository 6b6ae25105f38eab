#pragma once

#include "dialects/tensor/term.h"

/// im2col: the pixels under each position of a sliding window, for images with channels first. `indices` has, for each
/// spatial axis, the indices [kernel, output] that the window reads, some of which are outside the image.
namespace pirogue::tensor {

/// How a window slides along one axis, in ONNX and PyTorch: with `rounds_up`, none starts in the padding after the
/// image.
struct Sliding {
  int64_t stride, dilation;
  bool rounds_up;

  Term indices(const Term& size, const Term& kernel, const Term& pad_before, const Term& pad_after) const;
  /// Whether `tensor.pool`, which follows Paddle, visits the same windows.
  bool is_as_pool(int64_t kernel, int64_t pad_before, int64_t pad_after) const;
};

Term pixel_count(const Terms& sizes);
/// The flat index of each pixel that is read, as [kernel, outputs...]. One that is outside has `pixel_count`.
Term pixel_table(const Terms& sizes, const Terms& indices);
/// [image, channel, kernel, outputs...]. Pixels are gathered with the channels last, so that whole rows move.
Term patches(const Term& x, const Term& table, double filler);
/// Which pixel `argmax_pixels` gives for a window with NaNs in it. `None` gives `pixel_count`.
enum class NanPixel : uint8_t { None, First, Last };
/// The entry of `table` at which each of `maxima` is first found in `x`.
Term argmax_pixels(const Term& x, const Term& table, const Term& maxima, NanPixel nan);
/// col2im: adds x[image, channel * kernel, outputs] into an image of `sizes`.
Term sum_patches(const Term& x, const Term& table, const Terms& sizes);
/// A convolution over two axes whose taps are moved by `offsets`, alike within each of `parts` of the channels.
Term deformed_conv(const Term& x, const Term& filter, const Terms& indices, const Term& offsets,
                   const std::optional<Term>& mask, int64_t parts, int64_t groups);

}  // namespace pirogue::tensor
