#include "kernels/llvm/gemm/packing.h"

#include <xmmintrin.h>

#include <algorithm>

namespace pirogue::jit {
namespace {

constexpr int64_t kLanes = 4, kLine = 16;
/// The CPU does not foresee reads of a part of each row.
constexpr int64_t kRowsAhead = 16;

void transpose_square(const float* from, int64_t step, float* to, int64_t to_step) {
  __m128 a = _mm_loadu_ps(from), b = _mm_loadu_ps(from + step), c = _mm_loadu_ps(from + 2 * step),
         d = _mm_loadu_ps(from + 3 * step);
  _MM_TRANSPOSE4_PS(a, b, c, d);
  _mm_storeu_ps(to, a);
  _mm_storeu_ps(to + to_step, b);
  _mm_storeu_ps(to + 2 * to_step, c);
  _mm_storeu_ps(to + 3 * to_step, d);
}

}  // namespace

void transpose(const Patch& from, float* to, int64_t to_step) {
  // So many rows of the result stay in the first cache until their lines are full.
  constexpr int64_t kStrip = 128;
  const auto [first, rows, columns, step] = from;
  const int64_t whole_rows = rows / kLanes * kLanes, whole_columns = columns / kLanes * kLanes;
  for (int64_t begin = 0; begin < whole_columns; begin += kStrip) {
    const int64_t end = std::min(begin + kStrip, whole_columns);
    for (int64_t row = 0; row < whole_rows; row += kLanes) {
      for (int64_t ahead = row + kRowsAhead; ahead < std::min(row + kRowsAhead + kLanes, rows); ++ahead) {
        for (int64_t column = begin; column < end; column += kLine) __builtin_prefetch(first + ahead * step + column);
      }
      for (int64_t column = begin; column < end; column += kLanes) {
        transpose_square(first + row * step + column, step, to + column * to_step + row, to_step);
      }
    }
  }
  for (int64_t row = whole_columns == columns ? whole_rows : 0; row < rows; ++row) {
    for (int64_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column) {
      to[column * to_step + row] = first[row * step + column];
    }
  }
}

void pack_panels(const Patch& from, int64_t width, float* to) {
  const auto [first, rows, columns, step] = from;
  const int64_t whole = columns / width * width;
  for (int64_t row = 0; row < rows; ++row) {
    const float *line = first + row * step, *later = first + std::min(row + kRowsAhead, rows - 1) * step;
    for (int64_t column = 0; column < whole; column += width) {
      float* target = to + column * rows + row * width;
      for (int64_t i = 0; i < width; i += kLine) __builtin_prefetch(later + column + i);
      for (int64_t i = 0; i < width; i += kLanes) _mm_storeu_ps(target + i, _mm_loadu_ps(line + column + i));
    }
    if (whole == columns) continue;
    std::fill_n(std::copy(line + whole, line + columns, to + whole * rows + row * width), whole + width - columns, 0);
  }
}

void pack_transposed_panels(const Patch& from, int64_t width, float* to) {
  for (int64_t row = 0; row < from.rows; row += width, to += width * from.columns) {
    const int64_t count = std::min(width, from.rows - row);
    if (count < width) std::fill_n(to, width * from.columns, 0);
    transpose({from.first + row * from.step, count, from.columns, from.step}, to, width);
  }
}

}  // namespace pirogue::jit
