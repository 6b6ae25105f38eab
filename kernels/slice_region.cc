#include "kernels/slice_region.h"

#include <algorithm>

#include "dialects/attributes.h"
#include "dialects/tensor/slice_range.h"
#include "dialects/tensor/tensor.h"
#include "kernels/loop_nest.h"
#include "support/text.h"

namespace pirogue {

int64_t integer_at(DType dtype, const void* data, int64_t index) {
  int64_t value = 0;
  load_elements(dtype, static_cast<const std::byte*>(data) + index * size_of(dtype), 1, &value);
  return value;
}

SliceRegion::SliceRegion(const Operation& op, const Signature& s)
    : whole_(s.input_shape(0)),
      whole_strides_(dense_strides(whole_)),
      axes_(tensor::distinct_axes(s.inputs[0].type, op.attr(kAxesAttr))),
      steps_(op.attr(kStepsAttr)),
      indexed_(op.has_attr(kIndexedAttr) ? tensor::distinct_axes(s.inputs[0].type, op.attr(kIndexedAttr)) : Ints{}),
      starts_(s.inputs.size() - 2),
      bound_dtypes_{s.input_dtype(starts_), s.input_dtype(starts_ + 1)},
      sizes_(whole_) {}

int64_t SliceRegion::locate(const Call& call) {
  int64_t offset = 0;
  for (int64_t i = 0; i < std::ssize(axes_); ++i) {
    const int64_t axis = axes_[i], start = integer_at(bound_dtypes_[0], call.inputs[starts_], i);
    const int64_t end = integer_at(bound_dtypes_[1], call.inputs[starts_ + 1], i);
    const auto [first, count] = is_indexed(axis) ? tensor::SliceRange{tensor::checked_index(start, whole_[axis]), 1}
                                                 : tensor::slice_range(whole_[axis], start, end, steps_[i]);
    offset += first.value() * whole_strides_[axis];
    resized_ |= std::exchange(sizes_[axis], count.value()) != count.value();
  }
  return offset;
}

Ints SliceRegion::strides() const {
  Ints strides = whole_strides_;
  for (size_t i = 0; i < axes_.size(); ++i) strides[axes_[i]] *= sizes_[axes_[i]] > 1 ? steps_[i] : 1;
  return without_indexed(strides);
}

Ints SliceRegion::strides_of_value(const Shape& value) const {
  const Shape region = shape();
  Shape trimmed = value;
  while (trimmed.size() > region.size() && trimmed.front() == 1) trimmed.erase(trimmed.begin());
  const auto fits = [](int64_t size, int64_t wanted) { return size == 1 || size == wanted; };
  if (trimmed.size() > region.size() || !std::equal(trimmed.rbegin(), trimmed.rend(), region.rbegin(), fits)) {
    fail("cannot assign a value of shape {} to a part of shape {}", bracketed(value), bracketed(region));
  }
  return broadcast_strides(trimmed, region);
}

bool SliceRegion::is_indexed(int64_t axis) const { return std::ranges::count(indexed_, axis) > 0; }

Ints SliceRegion::without_indexed(const Ints& per_axis) const {
  Ints kept;
  for (int64_t axis = 0; axis < std::ssize(per_axis); ++axis) {
    if (!is_indexed(axis)) kept.push_back(per_axis[axis]);
  }
  return kept;
}

}  // namespace pirogue
