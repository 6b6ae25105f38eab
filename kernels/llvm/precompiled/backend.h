#pragma once

#include "kernels/registry.h"

namespace pirogue::jit {

/// The back end `llvm` without LLVM. Its kernels take their code from `MachineCode::current()`.
Backend precompiled_backend();

}  // namespace pirogue::jit
