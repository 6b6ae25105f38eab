#pragma once

#include <type_traits>

#include "kernels/partition.h"

namespace pirogue::jit {

/// Shares the elements of a matrix among the threads, each of which takes `work`. Calls `body(row, column, width)` for
/// each tile, whose width is a compile-time constant: 16, so that totals stay in vector registers, or at an edge 1.
template <class Body>
void for_each_column_tile(int64_t rows, int64_t columns, int64_t work, const Body& body) {
  constexpr std::integral_constant<int64_t, 16> kWhole;
  const int64_t tiles = divide_up(columns, kWhole);
  parallel_for(rows * tiles, grain_for(work * std::min(columns, kWhole())), [&](int64_t begin, int64_t end) {
    for_each_piece({begin, end}, tiles, [&](int64_t row, Range piece) {
      int64_t column = (piece.begin - row * tiles) * kWhole;
      const int64_t last = std::min(column + piece.size() * kWhole, columns);
      for (; column + kWhole <= last; column += kWhole) body(row, column, kWhole);
      for (; column < last; ++column) body(row, column, std::integral_constant<int64_t, 1>());
    });
  });
}

}  // namespace pirogue::jit
