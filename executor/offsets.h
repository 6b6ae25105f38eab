#pragma once

#include "executor/executable.h"

namespace pirogue {

/// `given`, with empty offsets for each input `NAME.lod0` that was left out. Fails on offsets that do not cut up
/// their tensor.
NamedTensors with_all_offsets(const Program& program, NamedTensors given);

/// Whether output `index` holds offsets that do not describe their tensor, as after a sum over its rows.
bool are_stale_offsets(const Program& program, const std::vector<Tensor>& outputs, size_t index);

}  // namespace pirogue
