#pragma once

#include <string>
#include <string_view>

#include "support/tensor.h"

/// NumPy's files. NumPy has no bf16, so that is written as its bits, in uint16.
namespace pirogue::arrays {

/// Such as `f4`.
std::string type_code(DType dtype);
/// From the start of `bytes`, for a `descr` such as `<f4`. Takes either byte order, and Fortran order.
Tensor from_numpy(std::string_view descr, const Shape& shape, bool is_fortran, std::string_view bytes);
Tensor parse_npy(std::string_view bytes);
std::string format_npy(const Tensor& tensor);

}  // namespace pirogue::arrays
