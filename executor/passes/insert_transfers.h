#pragma once

#include "kernels/registry.h"

namespace pirogue {

/// Puts a `kernel.to_device` or a `kernel.to_host` wherever a value is read in the other memory space, once for all the
/// readers that come after it, and outside every loop that the value comes from outside of. A constant becomes a
/// `kernel.device_constant` instead, which is uploaded when the program is loaded.
///
///     %y = call {device} (%x)          %d = to_device %x
///     return %y                  =>    %y = call {device} (%d)
///                                      %h = to_host %y
///                                      return %h
void insert_transfers(Program& program, const KernelRegistry& registry);

}  // namespace pirogue
