#pragma once

#include <optional>

#include "support/files.h"
#include "support/tensor.h"

namespace pirogue::arrays {

/// What a `.npz` holds; or a pickle, with the `.pdopt` beside it. Nothing for any other file.
std::optional<NamedTensors> read_named_values(const Path& path);

}  // namespace pirogue::arrays
