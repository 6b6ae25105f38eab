#pragma once

#include "tools/engine.h"

namespace pirogue::test {

inline const Strings kReference = {"reference"};
/// `kFallback` takes the layers that `llvm` leaves.
#ifdef PIROGUE_WITHOUT_ONEDNN
inline const std::string kFallback = "reference";
inline const Strings kCpuBackends = {"llvm"};
#else
inline const std::string kFallback = "onednn";
inline const Strings kCpuBackends = {"onednn", "llvm"};
#endif
inline const Strings kGpuBackends = {"cudnn", "cublaslt", "cuda"};

/// The process's one engine for these back ends, so that programs can outlive the call that made them.
Engine& engine_with(const Strings& backends);

/// For tests that run nothing.
inline Context& context() { return engine_with(kReference).context(); }

}  // namespace pirogue::test
