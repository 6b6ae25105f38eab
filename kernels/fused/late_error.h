#pragma once

#include "kernels/device.h"
#include "pir/operation.h"

namespace pirogue::fused {

/// `error`, with the location that the instructions around `op` would have given it, had they still been running.
LateError late_error(const Operation& op, const Error& error);
/// `op`, after each op around it.
std::string location_of(const Operation& op);

}  // namespace pirogue::fused
