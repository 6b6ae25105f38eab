#pragma once

#include "pir/operation.h"

namespace pirogue::tensor {

/// The elements of an integer tensor, with an unknown for each that may have wrapped around.
///
/// Inference follows sums and products of sizes as polynomials, which equal the elements only modulo their type's
/// range. Whatever divides, compares or widens them must read them through this.
std::optional<Dims> unwrapped_elements(const Facts& facts);

/// Whether `x` is picked from the shape of a tensor, with no arithmetic on its sizes. Those have not wrapped.
bool holds_plain_sizes(const Value* x);

}  // namespace pirogue::tensor
