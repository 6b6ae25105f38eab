#pragma once

#include "kernels/registry.h"
#include "pir/context.h"
#include "support/files.h"

namespace pirogue {

/// Runs a library's `pirogue_register`. One that was built against other headers is refused without being loaded.
void load_plugin(const Path& path, Context& context, KernelRegistry& registry);

}  // namespace pirogue
