#pragma once

#include <optional>

#include "support/files.h"
#include "support/tensor.h"

namespace pirogue::arrays {

/// Reads a `.npz`, or a pickle and the `.pdopt` beside it. Returns nothing for any other file.
std::optional<NamedTensors> read_named_values(const Path& path);

}  // namespace pirogue::arrays
