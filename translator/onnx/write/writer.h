#pragma once

#include "pir/program.h"
#include "support/files.h"
#include "support/metadata.h"

namespace pirogue::onnx {

inline constexpr int64_t kOldestOpset = 13, kUsualOpset = 17, kNewestOpset = 23;
/// A protobuf message must be under 2 GiB.
inline constexpr size_t kMaxInlineBytes = size_t{2000} << 20;

/// If the weights exceed `max_inline_bytes`, the large ones go to `PATH.data`. An op that ONNX cannot express is an
/// error that names it, and nothing is written.
void write(const Program& program, const Path& path, int64_t opset = kUsualOpset, const Metadata& metadata = {},
           size_t max_inline_bytes = kMaxInlineBytes);

}  // namespace pirogue::onnx
