#pragma once

#include "kernels/llvm/gemm/epilogue_writer.h"
#include "kernels/llvm/jit/microkernel.h"

/// The transforms of Winograd's F(4x4, 3x3), which makes a 4x4 output tile from a 6x6 input tile with 36
/// multiplications instead of 144. In the transformed domain a tile is 36 rows of f32, each of whole vectors.
namespace pirogue::jit {

inline constexpr int64_t kOutputTileSide = 4, kInputTileSide = 6, kInputTileArea = kInputTileSide * kInputTileSide;

/// Each result is rounded in proportion to the largest of all 36 pixels, and not of its own nine. So a tile is *safe*
/// only if that is finite, is at most `limit`, and is at most this many times the largest of each centre pixel.
inline constexpr float kMaxDynamicRange = 64;
/// The window of each result holds one of them.
inline constexpr int64_t kCentrePixels = 4;

struct InputTransformBuffers {
  const void* images;
  /// Where each pixel of the tile is in those, then each centre pixel. Negative in the padding.
  const int64_t* offsets;
  /// Above this, an element could overflow a transform.
  const float* limit;
  float* transformed;
  bool* is_safe;
};

struct InputTransformSizes {
  int64_t channels, transformed_stride;
};

struct OutputTransformBuffers {
  const float* transformed;
  EpilogueBuffers result;
};

struct OutputTransformSizes {
  int64_t channels, transformed_stride;
  /// Of the tile, which is cut at the image's edges; and from one of its rows to the next in the result, in elements.
  int64_t rows, columns, row_stride;
};

Microkernel input_transform_microkernel(DType dtype);
Microkernel output_transform_microkernel(const Epilogue& epilogue);

/// The filter transform, of one row or column.
std::array<double, kInputTileSide> transform_taps(double a, double b, double c);

}  // namespace pirogue::jit
