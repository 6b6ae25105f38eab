#pragma once

#include <string_view>

#include "support/tensor.h"

namespace pirogue::arrays {

inline bool looks_like_pickle(std::string_view bytes) { return bytes.starts_with('\x80'); }

/// The arrays of a `.pdparams` or `.pdopt` file, by the names of their variables. Nothing in it is executed, and one
/// that asks for more than plain containers and NumPy's arrays is refused.
NamedTensors parse_pickled_arrays(std::string_view bytes);

}  // namespace pirogue::arrays
