#pragma once

#include "kernels/onednn/primitive.h"

namespace pirogue::onednn {

/// A sliding window in oneDNN's terms.
struct Geometry {
  Shape source, result;  ///< [N, C, spatial...]
  Ints kernel, strides, pad_before;
  /// Whatever makes oneDNN's output size come out as the op's, which rounding up or output padding may change.
  Ints pad_after;
  /// oneDNN counts the gaps between taps, so no dilation is 0.
  Ints gaps;
};

/// For a gradient op, that of its forward op.
Geometry geometry_of(const Operation& op, const Signature& signature);

/// Some images of a convolution, or some rows of one.
struct Band {
  Geometry geometry;
  /// Where it begins in the whole source and result, in elements.
  int64_t source_start = 0, result_start = 0;
};

/// Cuts a convolution of so many multiplications into bands of `kWorkPerPart`. A transposed one is cut only between
/// images.
std::vector<Band> bands_of(const Geometry& whole, int64_t work, bool is_transposed);

/// A dense filter as [groups, out, in, kernel...], without the first where there is one group.
Desc stored_filter(Shape sizes, int64_t groups, bool has_inputs_first, DType dtype);

}  // namespace pirogue::onednn
