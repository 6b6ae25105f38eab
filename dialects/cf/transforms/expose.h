#pragma once

#include "pir/operation.h"

namespace pirogue::cf {

/// The last value under `block` that has this name, or null. One inside a region is yielded through new results,
/// which have no types yet: it is unset if the region did not run, and from the last trip of a loop.
Value* expose(Block& block, const std::string& name);

}  // namespace pirogue::cf
