#pragma once

#include <string>
#include <vector>

#include "support/dtype.h"

namespace pirogue {

/// The narrower types that a float program is asked to run in.
struct Precision {
  /// f32, a half type, or i8 for matmuls on integers.
  DType dtype = DType::F32;
  /// 4 or 8 to quantise the weights, whatever `dtype` is. Zero leaves them to it.
  int weight_bits = 0;
  /// The names of the layers that are not to be quantised.
  std::vector<std::string> keep_float;

  bool quantizes() const { return dtype == DType::I8 || weight_bits != 0; }
  bool operator==(const Precision&) const = default;
};

}  // namespace pirogue
