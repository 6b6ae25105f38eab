#pragma once

#include <span>
#include <vector>

#include "support/tensor.h"

namespace pirogue {

/// The strides, in elements, of a dense tensor.
Ints dense_strides(const Shape& shape);
/// The strides at which a dense tensor of shape `from` is read when it is broadcast to `to`.
Ints broadcast_strides(const Shape& from, const Shape& to);

/// The strides at which a dense tensor is read when it is transposed by `perm`.
Ints permuted_strides(const Shape& shape, const Ints& perm);

/// A shape seen as [outer, size, inner] around one axis.
struct AroundAxis {
  int64_t outer, size, inner;
};
AroundAxis around_axis(const Shape& shape, int64_t axis);

/// A loop nest over a shape, for several strided operands. Axes that are contiguous in every operand are collapsed. At
/// least two loops remain: rows, and the columns within them.
class LoopNest {
 public:
  LoopNest(const Shape& shape, const std::vector<Ints>& strides);

  const Shape& sizes() const { return sizes_; }
  const Ints& strides(size_t operand) const { return strides_[operand]; }

  int64_t columns() const { return sizes_.back(); }
  /// The product of all the outer loops.
  int64_t rows() const { return element_count(std::span(sizes_).first(sizes_.size() - 1)); }
  /// The size of the second-innermost loop, whose rows are `row_stride` apart.
  int64_t rows_per_plane() const { return sizes_[sizes_.size() - 2]; }

  int64_t column_stride(size_t operand) const { return strides_[operand].back(); }
  int64_t row_stride(size_t operand) const { return strides_[operand][sizes_.size() - 2]; }
  int64_t row_offset(size_t operand, int64_t row) const;

 private:
  Shape sizes_;
  std::vector<Ints> strides_;
};

}  // namespace pirogue
