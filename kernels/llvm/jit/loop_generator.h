#pragma once

#include "kernels/llvm/jit/jit.h"
#include "pir/operation.h"

namespace pirogue::jit {

/// Generates `void(void* const* buffers, const int64_t* sizes)` for a legalised kernel of the `expr` dialect.
/// `buffers` holds its inputs, then memory for each `expr.alloc`.
llvm::Function* generate_loops(Block& kernel, llvm::Module& module);

}  // namespace pirogue::jit
