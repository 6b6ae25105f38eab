#pragma once

#include "pir/operation.h"

namespace pirogue::cf {

/// Infers every type anew. Simplification makes types more precise, which may show that an op cannot work in a region
/// that a condition keeps from running. That is no fault of the program, so the region becomes a `cf.fail`.
///
///   if %c { reshape %x: f32[3] to [2] }    =>    if %c { fail "cannot reshape ..." }
void refine_types(Block& block);

}  // namespace pirogue::cf
