#pragma once

#include "tools/cli/preprocessing.h"
#include "translator/arrays/npz.h"

namespace pirogue::cli {

/// The PNG of the one output that is a picture or a mask. Its floats span `range`, and are clipped to it; if that is
/// empty they span 0 to 1, and must not lie far outside.
std::string png_of(const arrays::NamedArrays& outputs, Channels channels, const Floats& range);

}  // namespace pirogue::cli
