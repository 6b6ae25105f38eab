#include "dialects/tensor/flat_indices.h"

#include "dialects/tensor/margins.h"

namespace pirogue::tensor {
namespace {

/// Gathering from 0, 1, ... checks a coordinate, and wraps a negative one.
Term bounds_checked(const Term& x, int64_t axis, const Term& coordinate, bool negative_wraps) {
  return x.places(axis).apply(kGatherOp, {coordinate}, {{kNegativeWrapsAttr, negative_wraps}});
}

Term ravel(const Term& x, const Terms& coordinates) {
  Term index = coordinates.empty() ? x.integer(0) : coordinates[0];
  for (int64_t axis = 1; axis < std::ssize(coordinates); ++axis) index = index * x.size(axis) + coordinates[axis];
  return index;
}

}  // namespace

Term ravel_indices(const Term& x, const Terms& coordinates, bool negative_wraps) {
  Terms checked;
  for (const Term& each : coordinates) checked.push_back(bounds_checked(x, std::ssize(checked), each, negative_wraps));
  return ravel(x, checked);
}

Term element_indices(const Term& x, const Term& indices, int64_t axis, bool negative_wraps) {
  if (indices.rank() != x.rank()) fail("the indices {} must have the rank of {}", indices.type(), x.type());
  axis = x.type().axis(axis);
  Terms coordinates;
  for (int64_t k = 0; k < x.rank(); ++k) {
    const Term coordinate = k == axis ? indices : indices.places(k).unsqueeze(iota(1, x.rank() - k));
    const bool fits = k != axis && provably_less(indices.type().dim(k), x.type().dim(k) + 1);
    coordinates.push_back(fits ? coordinate : bounds_checked(x, k, coordinate, negative_wraps));
  }
  return ravel(x, coordinates);
}

Term gather_elements(const Term& x, const Term& indices, int64_t axis, bool negative_wraps) {
  return x.flatten().take(element_indices(x, indices, axis, negative_wraps));
}

Term cropped_to(const Term& updates, const Term& indices) {
  if (updates.rank() != indices.rank()) return updates;
  return updates.apply(kSliceOp, {indices.integers(Ints(indices.rank(), 0)), indices.shape()},
                       every_step(iota(0, indices.rank())));
}

}  // namespace pirogue::tensor
