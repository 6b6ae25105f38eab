#pragma once

#include "translator/onnx/read/external_data.h"
#include "translator/onnx/read/graph.h"

namespace pirogue::onnx::reading {

/// `external` must outlive the result.
File parse_file(const FileBytes& content, ExternalData& external);

/// Fails, with ONNX's name for it, on one that Pirogue lacks.
DType supported_dtype(int64_t code);

}  // namespace pirogue::onnx::reading
