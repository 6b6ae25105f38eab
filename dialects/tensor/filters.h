#pragma once

#include <optional>

#include "dialects/tensor/term.h"

/// Resampling filters.
namespace pirogue::tensor {

/// The interpolation weight of an element at `distance` from the sample point.
Term linear_weight(const Term& distance);
/// The same, for Keys's cubic.
Term cubic_weight(const Term& distance, double a);

struct Filter {
  /// Absent for a linear filter.
  std::optional<double> cubic_a;
  /// New size over old. With it, the filter widens where it shrinks the image, so that it does not alias.
  std::optional<Term> antialiased_scale;
  /// Otherwise the edges repeat outwards.
  bool excludes_outside = false;

  /// `x` at each of `coords`, a list of f64, on an axis that is counted from the front.
  Term sample(const Term& x, const Term& coords, int64_t axis) const;
};

}  // namespace pirogue::tensor
