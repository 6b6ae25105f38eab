#pragma once

#include "kernels/llvm/conv/conv_shape.h"
#include "kernels/llvm/conv/depthwise_microkernel.h"

namespace pirogue::jit {

/// A rectangle of a depthwise convolution's result, one tile wide.
struct Strip {
  /// The index of its first pixel in the whole batch.
  int64_t first;
  int64_t image, row, column, rows, columns;
};

/// The strips that cover a result.
class Strips {
 public:
  explicit Strips(const ConvShape& shape);

  const ConvShape& shape() const { return shape_; }
  int64_t count() const { return shape_.batch * down_ * across_; }
  int64_t max_pixels() const;
  Strip operator[](int64_t index) const;

 private:
  ConvShape shape_;
  int64_t across_, down_;
};

DepthwiseConfig depthwise_config(const Operation& conv, DType result_dtype);
/// In the result, the strip's rows and columns are so many pixels apart. A pad may be negative.
DepthwiseSizes depthwise_sizes(const ConvShape& shape, const Strip& strip, int64_t row_pixels, int64_t column_pixels,
                               int64_t zero_point = 0);

class DepthwiseConv {
 public:
  DepthwiseConv(const Weight& filter, const DepthwiseConfig& config, const Epilogue& epilogue);

  int64_t work_per_pixel() const { return filter_.size() + parameters_.size(); }
  /// Stores the strip's first pixel at `to`, and its rows `row_pixels` apart.
  void compute(const ConvShape& shape, const void* images, const Strip& strip, void* to, int64_t row_pixels,
               int64_t zero_point = 0) const;

 private:
  int64_t element_bytes_;
  Tensor filter_, parameters_;
  CompiledMicrokernel microkernel_;
};

}  // namespace pirogue::jit
