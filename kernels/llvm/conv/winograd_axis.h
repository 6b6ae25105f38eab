#pragma once

#include <utility>

#include "kernels/llvm/conv/conv_shape.h"
#include "kernels/partition.h"

namespace pirogue::jit {

inline constexpr int64_t kWinogradOutputs = 4, kMaxWinogradPoints = 8;

/// F(outputs, taps) along one axis of a convolution of stride 1: a *tile* of so many outputs takes a multiplication at
/// each of `points`. A longer kernel is cut into groups of taps, `outputs` apart, so that group `g` of a tile reads
/// what group 0 of the `g`th tile after it does. F(1, 1), with a group for each tap, is the direct algorithm.
struct WinogradAxis {
  int64_t outputs = 1, taps = 1, groups = 1;

  int64_t points() const { return outputs + taps - 1; }
  bool is_direct() const { return outputs == 1; }

  /// Which of a kernel's taps this one of a group is, or -1 for a zero.
  int64_t tap(int64_t group, int64_t index, int64_t kernel) const {
    const int64_t tap = group * outputs + index;
    return tap >= kernel || (group > 0 && index < taps - outputs) ? -1 : tap;
  }
};

/// For the rows and the columns of a filter. Only a 3x3 one is transformed along both, since the errors multiply. Both
/// are direct if nothing is gained.
std::pair<WinogradAxis, WinogradAxis> winograd_axes(const Shape& filter);

/// The tiles along an axis. With a dilation, that many interleave.
struct TiledAxis : ConvAxis, WinogradAxis {
  int64_t period() const { return outputs * dilation; }
  int64_t tiles() const { return output / period() * dilation + std::min(output % period(), dilation); }
  /// From a tile to the one that its group reads.
  int64_t tiles_to(int64_t group) const { return group * dilation; }
  int64_t first_output(int64_t tile) const {
    return dilation == 1 ? tile * outputs : tile / dilation * period() + tile % dilation;
  }
};

}  // namespace pirogue::jit
