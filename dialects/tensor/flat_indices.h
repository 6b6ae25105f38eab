#pragma once

#include "dialects/tensor/term.h"

/// Gathers and scatters with an index on several axes, as one gather or scatter on the flattened tensor. Each
/// coordinate is bounds-checked on its own axis, since one that is too large would name another row once flattened.
namespace pirogue::tensor {

/// NumPy's `ravel_multi_index` over the leading axes of `x`. The coordinates broadcast.
Term ravel_indices(const Term& x, const Terms& coordinates, bool negative_wraps = true);

/// For each element of `indices`, the flat index in `x` that has the element's value on `axis`, and the element's own
/// coordinates on the other axes.
Term element_indices(const Term& x, const Term& indices, int64_t axis, bool negative_wraps = true);

/// NumPy's `take_along_axis`, with no broadcasting.
Term gather_elements(const Term& x, const Term& indices, int64_t axis, bool negative_wraps = true);

/// The leading part of `updates` that has the shape of `indices`. One of another rank stays as it is, to broadcast.
Term cropped_to(const Term& updates, const Term& indices);

}  // namespace pirogue::tensor
