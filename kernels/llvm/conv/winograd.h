#pragma once

#include "kernels/llvm/conv/direct.h"
#include "kernels/llvm/conv/winograd_transforms.h"

namespace pirogue::jit {

/// A convolution of stride 1 by Winograd's algorithm: for a block of tiles, the input transform, a GEMM for each point,
/// and the output transform. That mixes the pixels of a tile, so the direct convolution redoes each tile in which a
/// result could be affected by a pixel outside its own window.
class WinogradConv {
 public:
  /// It reads the direct convolution's panels. No input above `input_limit` is transformed.
  WinogradConv(const DirectConv& direct, const Shape& filter, float input_limit);

  /// Whether there are enough tiles, and full enough, to repay the transforms.
  static bool is_profitable(const Shape& filter, const ConvShape& shape);
  static Microkernels microkernels(const Shape& filter, DType dtype);

  Launch prepare(const ConvShape& shape) const;

 private:
  class Run;

  int64_t points() const { return y_.points() * x_.points(); }
  int64_t k() const { return y_.groups * x_.groups * channels_; }
  int64_t matrix_floats() const;
  int64_t filter_floats() const { return points() * matrix_floats(); }
  /// Gives the panels of a matrix for each point.
  void transform_filter(float* to) const;

  const DirectConv& direct_;
  int64_t channels_, height_, width_;
  WinogradAxis y_, x_;
  float input_limit_;
  /// With N rounded up to whole vectors.
  Gemm gemm_;
  CompiledMicrokernel input_transform_, filter_transform_, output_transform_;
  /// Only that of a square transform is kept. That of a line costs little beside the GEMMs, and is made in each call.
  std::shared_ptr<const Tensor> filter_;
};

}  // namespace pirogue::jit
