#pragma once

#include <optional>

#include "pir/program.h"
#include "support/files.h"
#include "support/metadata.h"

namespace pirogue {

/// Writes the format that the suffix of `path` names, with the weights beside it. Fails without writing if the format
/// cannot express the program, or `weights_in_use` would change. `opset` is for ONNX. Returns a line for each run-time
/// check and each property of the metadata that is dropped.
Strings save(const Program& program, const Path& path, const std::optional<Path>& weights_in_use = std::nullopt,
             std::optional<int64_t> opset = std::nullopt, const Metadata& metadata = {});

/// Whether that format is best written from the optimised program.
inline bool wants_optimised(const Path& path) { return path.extension() == ".onnx"; }

}  // namespace pirogue
