#include "dialects/paddle/terms.h"

#include "dialects/tensor/ops.h"

namespace pirogue::paddle {

Term nearly_equal(Term x, Term y) {
  return is_float(x.dtype()) && !is_half(x.dtype()) ? (x == y) | (abs(x - y) < 1e-8) : x == y;
}

Term flat_places_along(Term x, Term indices, int64_t axis, bool negative_wraps) {
  if (indices.rank() != x.rank()) fail("the indices {} must have the rank of {}", indices.type(), x.type());
  axis = x.type().axis(axis);
  Term places = x.integer(0);
  for (int64_t k = 0; k < x.rank(); ++k) {
    const Term wanted = k == axis ? indices : indices.places(k).unsqueeze(tensor::iota(1, x.rank() - k));
    // Looking a coordinate up among those of its axis checks it.
    places =
        places * x.size(k) + x.places(k).apply(tensor::kGatherOp, {wanted}, {{kNegativeWrapsAttr, negative_wraps}});
  }
  return places;
}

}  // namespace pirogue::paddle
