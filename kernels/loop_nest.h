#pragma once

#include <span>
#include <vector>

#include "support/tensor.h"

namespace pirogue {

/// The strides, in elements, of a dense tensor.
Ints dense_strides(const Shape& shape);
/// The strides at which a dense tensor of shape `from` is read when it is broadcast to `to`.
Ints broadcast_strides(const Shape& from, const Shape& to);

/// Those at which it is read when its axes are put in the order `perm`.
Ints permuted_strides(const Shape& shape, const Ints& perm);

/// A shape seen as [outer, size, inner] around one axis.
struct AroundAxis {
  int64_t outer, size, inner;
};
AroundAxis around_axis(const Shape& shape, int64_t axis);

/// Loops over a shape that step through several operands at once, each with its own strides. Axes that every
/// operand crosses in one stride are merged, and at least two loops are left: rows, and the columns within.
class LoopNest {
 public:
  LoopNest(const Shape& shape, const std::vector<Ints>& strides);

  const Shape& sizes() const { return sizes_; }
  const Ints& strides(size_t operand) const { return strides_[operand]; }

  int64_t columns() const { return sizes_.back(); }
  /// Over all the outer loops.
  int64_t rows() const { return element_count(std::span(sizes_).first(sizes_.size() - 1)); }
  /// How many rows follow each other at `row_stride`: the size of the second loop from the inside.
  int64_t rows_per_plane() const { return sizes_[sizes_.size() - 2]; }

  int64_t column_stride(size_t operand) const { return strides_[operand].back(); }
  int64_t row_stride(size_t operand) const { return strides_[operand][sizes_.size() - 2]; }
  int64_t row_offset(size_t operand, int64_t row) const;

 private:
  Shape sizes_;
  std::vector<Ints> strides_;
};

}  // namespace pirogue
