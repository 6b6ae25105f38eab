#pragma once

#include <string>
#include <string_view>

#include "pir/tensor.h"

/// NumPy's files. NumPy has no bf16, so that is written as its bits, in uint16.
namespace pirogue::arrays {

/// Takes either byte order, and Fortran order.
Tensor parse_npy(std::string_view bytes);
std::string format_npy(const Tensor& tensor);

}  // namespace pirogue::arrays
