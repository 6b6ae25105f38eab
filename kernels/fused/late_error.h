#pragma once

#include "kernels/device.h"

namespace pirogue::fused {

/// `error`, with the location that the instructions around `op` would have given it, had they still been running.
LateError late_error(const Operation& op, const Error& error);

}  // namespace pirogue::fused
