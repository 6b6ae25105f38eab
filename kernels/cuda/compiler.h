#pragma once

#include <string>

namespace pirogue::cuda {

/// Compiles with NVRTC for a compute capability such as 90. Needs no GPU.
std::string compile_to_ptx(const std::string& source, int capability);
/// A cubin, or PTX if the GPU is newer than NVRTC. Cached on disk.
std::string compile_to_image(const std::string& source, int capability);

}  // namespace pirogue::cuda
