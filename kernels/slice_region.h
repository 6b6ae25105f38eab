#pragma once

#include <array>
#include <utility>

#include "kernels/kernel.h"

namespace pirogue {

int64_t integer_at(DType dtype, const void* data, int64_t index);

/// The part of a tensor that `tensor.slice` reads or `tensor.update_slice` writes. Its bounds are the call's last
/// two inputs.
class SliceRegion {
 public:
  SliceRegion(const Operation& op, const Signature& s);

  /// Reads the bounds, and gives the offset of the first element.
  int64_t locate(const Call& call);
  /// Whether the shape has changed since this was last asked.
  bool take_resized() { return std::exchange(resized_, false); }
  Shape shape() const { return without_indexed(sizes_); }
  Ints strides() const;
  /// The strides for a value assigned as in NumPy: it broadcasts, and may have extra leading axes of size 1.
  Ints strides_of_value(const Shape& value) const;

 private:
  bool is_indexed(int64_t axis) const;
  Ints without_indexed(const Ints& per_axis) const;

  Shape whole_;
  Ints whole_strides_, axes_, steps_, indexed_;
  size_t starts_;
  std::array<DType, 2> bound_dtypes_;
  Shape sizes_;
  bool resized_ = true;
};

}  // namespace pirogue
