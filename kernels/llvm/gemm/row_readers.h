#pragma once

#include "dialects/tensor/window.h"
#include "kernels/llvm/gemm/gemm.h"

/// Two ways to make `Rows` of a tensor in any float type, a block at a time, in one thread's scratch memory.
namespace pirogue::jit {

/// The rows of a dense matrix.
class MatrixReader {
 public:
  MatrixReader(DType dtype, int64_t depth, int64_t block_rows)
      : dtype_(dtype), depth_(depth), block_rows_(block_rows) {}

  size_t scratch_bytes() const;
  Rows operator()(const void* matrix, Range rows, void* scratch) const;

 private:
  DType dtype_;
  int64_t depth_, block_rows_;
};

/// The windows of a 2-D convolution, one for each pixel of its result. The lines of the image that a block needs are
/// copied with their padding, unless there is none and they are f32.
class WindowReader {
 public:
  /// With `is_planar`, the image has its channels first.
  WindowReader(DType dtype, const tensor::Window& window, bool is_planar, int64_t block_rows);

  /// Where each element of a row is in a filter's [channels, height, width].
  static Ints filter_offsets(const Shape& filter, bool is_planar);

  size_t scratch_bytes() const;
  /// `rows` lie in one image.
  Rows operator()(const void* image, Range rows, void* scratch) const;

 private:
  struct Axis {
    int64_t input, output, stride, pad, reach;
  };
  static Axis axis_of(const tensor::WindowAxis& axis);

  void copy_lines(const std::byte* image, Range lines, float* to) const;

  DType dtype_;
  Axis y_, x_;
  /// In elements: one plane's pixel, and a line as the rows see it.
  int64_t planes_, pixel_, line_;
  int64_t block_rows_, most_lines_, depth_;
  bool is_copied_;
  Ints segments_;
};

}  // namespace pirogue::jit
