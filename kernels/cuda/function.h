#pragma once

#include <string>

#include "kernels/cuda/command.h"

namespace pirogue::cuda {

/// Blocks of `kBlockThreads`.
struct Grid {
  int64_t x, y = 1;
};
/// Fails if the grid would be too large.
Grid grid_for(int64_t threads);

/// Compiles the prelude and `source`, and loads the kernel `name`. Its arguments are a `Grid`, then its own struct.
/// Equal sources share one task.
std::shared_ptr<const Task> generated_function(const std::string& source, const std::string& name);

/// The same for a template in `device/`, such as `pool<float, 4, true>`. `type` names its argument struct.
std::shared_ptr<const Task> device_function(std::string_view file, const std::string& instance, std::string_view type);

}  // namespace pirogue::cuda
