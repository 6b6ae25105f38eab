#pragma once

#include "translator/onnx/read/call.h"

namespace pirogue::onnx::reading {

/// The float attributes of an activation, by name.
using Parameters = std::vector<std::pair<std::string, double>>;

/// Applies the standard op `type`, which a fused op names as its activation.
Term activated(const Call& c, const Term& x, std::string_view type, const Parameters& parameters);

}  // namespace pirogue::onnx::reading
