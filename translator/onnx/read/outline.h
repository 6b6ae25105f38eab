#pragma once

#include <optional>
#include <string>

#include "support/files.h"

namespace pirogue::onnx::reading {

/// A serialised model, with the `raw` bytes of each tensor replaced by their `raw_offset` and `raw_size` in the file.
/// Protobuf copies what it parses, and so would hold every weight at once. Nothing if the file is damaged.
std::optional<std::string> without_raw_data(const FileBytes& file);

}  // namespace pirogue::onnx::reading
