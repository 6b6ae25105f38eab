#include "kernels/loop_nest.h"

#include <algorithm>

namespace pirogue {

Ints dense_strides(const Shape& shape) {
  Ints strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Ints broadcast_strides(const Shape& from, const Shape& to) {
  Ints strides = dense_strides(from);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return strides;
}

Ints permuted_strides(const Shape& shape, const Ints& perm) {
  const Ints strides = dense_strides(shape);
  Ints permuted;
  for (const int64_t axis : perm) permuted.push_back(strides[axis]);
  return permuted;
}

AroundAxis around_axis(const Shape& shape, int64_t axis) {
  const size_t index = axis < 0 ? axis + shape.size() : axis;
  return {element_count(std::span(shape).first(index)), shape[index],
          element_count(std::span(shape).subspan(index + 1))};
}

LoopNest::LoopNest(const Shape& shape, const std::vector<Ints>& strides) : strides_(strides.size()) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const bool merges =
        !sizes_.empty() && std::ranges::equal(strides_, strides, [&](const Ints& kept, const Ints& given) {
          return kept.back() == given[axis] * shape[axis];
        });
    if (!merges) {
      sizes_.push_back(1);
      for (Ints& kept : strides_) kept.push_back(0);
    }
    sizes_.back() *= shape[axis];
    for (size_t operand = 0; operand < strides.size(); ++operand) strides_[operand].back() = strides[operand][axis];
  }
  while (sizes_.size() < 2) {
    sizes_.insert(sizes_.begin(), 1);
    for (Ints& kept : strides_) kept.insert(kept.begin(), 0);
  }
}

int64_t LoopNest::row_offset(size_t operand, int64_t row) const {
  int64_t offset = 0;
  for (size_t loop = sizes_.size() - 1; row > 0 && loop-- > 0; row /= sizes_[loop]) {
    offset += row % sizes_[loop] * strides_[operand][loop];
  }
  return offset;
}

}  // namespace pirogue
