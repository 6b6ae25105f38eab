#pragma once

#include "executor/executable.h"

namespace pirogue {

/// `given`, with empty offsets for each input `NAME.lod0` that was left out. Fails on offsets that do not cut up
/// their tensor.
NamedTensors with_all_offsets(const Program& program, NamedTensors given);

/// Whether `offsets` rise from 0 to the size of axis 0 of `tensor`.
bool are_offsets_of(const Tensor& offsets, const Tensor& tensor);

}  // namespace pirogue
