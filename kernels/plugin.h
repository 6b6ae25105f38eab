#pragma once

#include "kernels/registry.h"
#include "pir/context.h"

/// What a loadable library defines. It adds its dialects, passes and back ends, as the built-in ones do.
extern "C" [[gnu::visibility("default")]] void pirogue_register(pirogue::Context& context,
                                                                pirogue::KernelRegistry& registry);
