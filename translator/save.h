#pragma once

#include <optional>

#include "pir/program.h"
#include "support/files.h"

namespace pirogue {

/// Writes the format that the suffix of `path` names, with the weights beside it. What the format cannot express is
/// an error, as is a change to `weights_in_use`; then nothing is written. `opset` is for ONNX.
/// Gives a line for each run-time check that the file lacks.
Strings save(const Program& program, const Path& path, const std::optional<Path>& weights_in_use = std::nullopt,
             std::optional<int64_t> opset = std::nullopt);

/// Whether that format is best written from the optimised program, and not from the one that was read.
inline bool wants_optimised(const Path& path) { return path.extension() == ".onnx"; }

}  // namespace pirogue
