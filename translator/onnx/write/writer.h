#pragma once

#include "pir/program.h"
#include "support/files.h"

namespace pirogue::onnx {

inline constexpr int64_t kOldestOpset = 13, kUsualOpset = 17, kNewestOpset = 23;
/// Protobuf holds no message of 2 GiB.
inline constexpr size_t kMaxInlineBytes = size_t{2000} << 20;

/// With more bytes of weights than that, the large ones go to `PATH.data`. What ONNX cannot express is an error that
/// names the op; then nothing is written.
void write(const Program& program, const Path& path, int64_t opset = kUsualOpset,
           size_t most_inline_bytes = kMaxInlineBytes);

}  // namespace pirogue::onnx
