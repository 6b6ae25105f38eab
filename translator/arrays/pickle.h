#pragma once

#include <string>
#include <string_view>

#include "support/tensor.h"

namespace pirogue::arrays {

inline bool looks_like_pickle(std::string_view bytes) { return bytes.starts_with('\x80'); }

/// The arrays of a `.pdparams` or `.pdopt` file, by variable name. Nothing is executed: a pickle that needs more than
/// plain containers and NumPy arrays is refused.
NamedTensors parse_pickled_arrays(std::string_view bytes);
/// A dict of NumPy arrays, in protocol 4.
std::string format_pickled_arrays(const NamedTensors& arrays);

}  // namespace pirogue::arrays
