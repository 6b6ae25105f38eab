#pragma once

#include "translator/model.h"

namespace pirogue::onnx {

bool looks_like_model(std::string_view bytes);

SourceModel read(Context& context, const Path& path, const FileBytes& content, const LoadOptions& options);

/// The ops that are read, in order. Those of other domains than the standard one come last, with the domain in front.
Strings readable_ops();

}  // namespace pirogue::onnx
