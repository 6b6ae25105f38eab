#pragma once

#include <string>
#include <vector>

#include "support/files.h"
#include "support/tensor.h"

namespace pirogue::arrays {

using NamedArrays = std::vector<std::pair<std::string, Tensor>>;

NamedArrays read_npz(const Path& path);
/// Writes the arrays in order, uncompressed, and atomically.
void write_npz(const Path& path, const NamedArrays& arrays);

}  // namespace pirogue::arrays
