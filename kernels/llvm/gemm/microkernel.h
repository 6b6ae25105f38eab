#pragma once

#include <numeric>

#include "kernels/llvm/gemm/epilogue.h"
#include "kernels/llvm/jit/jit.h"

namespace pirogue::jit {

/// The sums that stay in registers.
struct Tile {
  int64_t rows, vectors;
};

inline constexpr int64_t kMaxTileRows = 10, kMaxBlockRows = 240;

inline constexpr auto kInOrder = [] {
  std::array<int64_t, kMaxBlockRows> places{};
  std::iota(places.begin(), places.end(), 0);
  return places;
}();

/// The segments of a row that is dense.
inline constexpr int64_t kOneSegment = 0;

/// The left operand of a product. Element `k` of segment `s` of row `r` is `first[rows[r] + segments[s] + k]`. So a row
/// may be a window of an image as well as a row of a matrix.
struct Rows {
  const float* first;
  /// As many as fill whole tiles.
  const int64_t* rows;
  int64_t count;
  const int64_t* segments;
  int64_t segment_count, depth;
  /// Which row of the result each one makes.
  const int64_t* places = kInOrder.data();
};

/// Some rows, times one panel: as many columns as a tile has.
struct PanelProduct {
  Rows left;
  /// One tile's width for each element of a row.
  const float* panel;
  const float* parameters;
  /// Those that are stored.
  int64_t columns;
  Epilogue::Target target;
  /// From one row of the target to the next, in elements.
  int64_t row_step;
  /// From what is stored to what is fetched for later, in elements.
  int64_t ahead;
};

using ProductFunction = void (*)(const PanelProduct*);

llvm::Function* generate_product(const Tile& tile, const Epilogue& epilogue, llvm::Module& module);

}  // namespace pirogue::jit
