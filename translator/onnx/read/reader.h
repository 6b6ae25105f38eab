#pragma once

#include "translator/model.h"

namespace pirogue::onnx {

bool looks_like_model(std::string_view bytes);

SourceModel read(Context& context, const Path& path, const FileBytes& content, const LoadOptions& options);

/// The ops of the standard domain that are read, in order.
Strings readable_ops();

}  // namespace pirogue::onnx
