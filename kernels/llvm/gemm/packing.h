#pragma once

#include "support/weight.h"

/// A microkernel reads B[K×N] as panels: for each NR columns, their K rows in order. Zeros fill the last panel.
namespace pirogue::jit {

/// A row-major block of floats.
struct Matrix {
  const float* data;
  int64_t rows, columns;
  int64_t stride;
};

void transpose(const Matrix& from, float* to, int64_t to_stride);

/// `stored` is B, or its transpose. `nr` is a multiple of 4.
void pack_panels(const Matrix& stored, bool is_transposed, int64_t nr, float* to);

/// How a tensor of any float type becomes panels.
struct PanelLayout {
  /// For a filter: the order to put its axes in first. They count as four, with all the spatial ones but the last as
  /// one.
  Ints perm = {};
  /// It is then so many dense matrices of K×N, or N×K if they are transposed.
  int64_t matrices = 1, k = 0, n = 0;
  bool is_transposed = false;
  int64_t nr = 0;
  /// The last panel holds the last NR columns, and so repeats some in the place of zeros. N is at least NR.
  bool overlaps = false;
  /// The panels of a large weight are in the narrowest type that holds it exactly. Otherwise they are in f32.
  bool narrows = false;
};

/// What the panels of `tensor` are in.
DType panel_dtype(const Tensor& tensor, const PanelLayout& layout);
/// Gives [matrices, panels, K, NR].
Tensor pack(const Tensor& tensor, const PanelLayout& layout);
/// The same for a tensor of bytes, whose rows are taken as words of four.
Tensor pack_words(const Weight& weight, const PanelLayout& layout);
/// As `pack`. The panels become the weight's only copy, from which it can be unpacked.
Tensor pack_weight(const Weight& weight, const PanelLayout& layout);

}  // namespace pirogue::jit
