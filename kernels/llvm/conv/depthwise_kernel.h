#pragma once

#include "dialects/tensor/window.h"
#include "kernels/llvm/jit/jit.h"
#include "kernels/registry.h"

namespace pirogue::jit {

/// Whether `conv` is 2-D, by a constant filter with one channel to a group, and has a window that the kernel unrolls.
bool is_depthwise(const Operation& conv);
/// For such a convolution, with an epilogue that has no residuals.
Kernel compile_depthwise(const Site& site);

/// Such a convolution at the start of a site, and its epilogue.
class Depthwise {
 public:
  /// A rectangle of the result's pixels, one tile wide.
  struct Strip {
    /// The number of its first pixel in the whole batch.
    int64_t first;
    int64_t image, row, column, rows, columns;
  };

  /// The layer for one set of shapes.
  class Strips {
   public:
    Strips(const Depthwise& layer, const tensor::Window& window);

    int64_t count() const { return images_ * down_ * across_; }
    Strip operator[](int64_t index) const;
    int64_t most_pixels() const;
    /// Multiplications for one pixel.
    int64_t pixel_work() const { return layer_.packed_.size(); }
    /// Of the result.
    int64_t width() const { return x_.output.value(); }

    /// Puts the strip's first pixel at `to`, and its lines so many pixels apart.
    void compute(const void* images, const Strip& strip, void* to, int64_t line_pixels) const;

   private:
    const Depthwise& layer_;
    int64_t images_, channels_;
    tensor::WindowAxis y_, x_;
    int64_t across_, down_;
  };

  Depthwise(const Site& site, DType result_dtype);

  Strips strips(const Signature& signature) const;

 private:
  const Operation& conv_;
  int64_t element_bytes_;
  Tensor packed_;
  std::shared_ptr<const Code> code_;
};

}  // namespace pirogue::jit
