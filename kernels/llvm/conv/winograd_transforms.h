#pragma once

#include "kernels/llvm/conv/winograd_axis.h"
#include "kernels/llvm/jit/microkernel.h"

/// The transforms of Winograd's F(4, taps), of a line or of a square. Each element of a tile is a row of channels,
/// which is found by a table of offsets, where a negative one stands for zeros. The results are rows of f32, of whole
/// vectors.
namespace pirogue::jit {

struct WinogradTransform {
  int64_t taps;
  bool is_square;
};

/// Along a transformed axis, the window of each output holds one of these two pixels of the tile.
inline constexpr int64_t kFirstCentre = 2, kCentres = 2;

/// Of the magnitudes in an input tile. In both, NaN is the largest.
struct TileBounds {
  float peak;
  /// The least of the centre pixels' peaks.
  float floor;
};

struct TransformBuffers {
  const void* from;
  /// For the input transform, those of the centre pixels follow.
  const int64_t* offsets;
  float* to;
  /// Only for the input transform.
  TileBounds* bounds = nullptr;
};

struct TransformSizes {
  int64_t channels, to_stride;
};

Microkernel input_transform_microkernel(WinogradTransform transform, DType dtype);
Microkernel filter_transform_microkernel(WinogradTransform transform);
Microkernel output_transform_microkernel(WinogradTransform transform);

}  // namespace pirogue::jit
