#pragma once

#include <optional>
#include <string>

#include "support/tensor.h"

namespace pirogue {

struct Tolerance {
  double relative = 1e-4, absolute = 1e-5;
  /// Whether `relative` is of the tensor's largest element, and not of each element.
  bool of_largest = false;
};

/// Says how two tensors differ, if they do. Integers must be equal, and a NaN equals a NaN.
std::optional<std::string> difference(const Tensor& found, const Tensor& expected, const Tolerance& tolerance);

/// The L2 norm of the difference, over that of the finite elements of `expected`. It is infinite if the shapes differ.
double relative_error(const Tensor& found, const Tensor& expected);

}  // namespace pirogue
