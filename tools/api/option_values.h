#pragma once

#include "tools/api/model.h"

/// Reading and checking single options.
namespace pirogue {

/// From f32, bf16, f16 or int8.
DType precision_named(std::string_view name);
/// Reads `NAME=1x3x48x320`, with -1 for an open size. Absent if that is not what `text` is.
std::optional<std::pair<std::string, Shape>> parse_named_shape(const std::string& text);
/// `options.threads`, which must be in range.
int checked_threads(const Options& options);

}  // namespace pirogue
