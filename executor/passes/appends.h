#pragma once

#include "kernels/registry.h"

namespace pirogue {

/// Lets a tensor that is carried from trip to trip, or from call to call, grow in place. Nothing changes for a device.
///
///   %present = tensor.concat %past, %new {axis = 2}    =>    %present = kernel.append %past, %new {axis = 2}
///   cf.return %present                                       cf.return %present
void append_in_place(Program& program, const KernelRegistry& registry);

/// Gives a dense tensor to each reader that cannot take one with room.
///
///   %all = kernel.append %past, %new    =>    %all = kernel.append %past, %new
///   %y = tensor.exp %all                      %dense = kernel.compact %all
///                                             %y = tensor.exp %dense
void insert_compactions(Program& program, const KernelRegistry& registry);

}  // namespace pirogue
