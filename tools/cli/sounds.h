#pragma once

#include "tools/api/model.h"
#include "tools/cli/media/media.h"

namespace pirogue::cli {

/// The samples along the last axis, from -1 to 1 or in the range of i16. The channels are averaged, unless the axis
/// before that is fixed at their number.
Tensor waveform_for(const Sound& sound, const Port& port);

}  // namespace pirogue::cli
