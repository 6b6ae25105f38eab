#pragma once

#include "dialects/tensor/patches.h"
#include "translator/onnx/read/call.h"

namespace pirogue::onnx::reading {

/// The window attributes of a convolution or a pooling.
class Window {
 public:
  Window(const Call& call, Terms kernel_sizes);
  /// For a pooling.
  explicit Window(const Call& call);

  int64_t count() const { return std::ssize(taps); }
  Term reach(int64_t axis) const { return (taps[axis] - 1) * dilations[axis] + 1; }
  tensor::Sliding sliding(int64_t axis) const { return {strides[axis], dilations[axis], rounds_up}; }
  bool is_same() const { return auto_pad.starts_with("SAME"); }
  /// The padding before and after an axis of `size`.
  std::pair<Term, Term> margins(const Term& size, int64_t axis) const;
  /// `pads` in the order of `tensor`: before and after for each axis.
  Ints paired_pads() const;
  /// For each axis, the input coordinates [kernel, output] that are read, some of them in the padding.
  Terms places(const Terms& sizes) const;

  /// The kernel's sizes. For a pooling they are static, and are in `kernel` too.
  Terms taps;
  Ints kernel, strides, dilations, pads;
  std::string_view auto_pad;
  bool rounds_up;
};

/// An attribute with `count` values, each of which is `least` unless it is given.
Ints per_axis(const Call& c, std::string_view name, size_t count, int64_t least);
/// The sizes of a filter's spatial axes.
Terms kernel_of(const Call& c, const Term& filter);

/// A `tensor.conv`, or with the zero points and the bias that it takes, a `tensor.integer_conv`.
Term convolved(const Call& c, const Term& x, const Term& filter, Terms integer_operands = {});
/// A list, shaped to broadcast along the channels of `image`.
Term along_channels(const Term& list, const Term& image);

}  // namespace pirogue::onnx::reading
