#pragma once

#include "kernels/llvm/jit/jit.h"
#include "pir/operation.h"

namespace pirogue::jit {

/// Generates `void(void* const* buffers, const int64_t* sizes)` for a legalised kernel of the `expr` dialect.
/// `buffers` holds its inputs, then memory for each `expr.alloc`.
llvm::Function* generate_loops(Block& kernel, llvm::Module& module);
/// The same, but each `expr.alloc` has a constant size and is on the stack, and a multiplication and an addition may
/// be fused: a layer rounds its sums in an order of its own anyway.
llvm::Function* generate_microkernel(Block& kernel, llvm::Module& module);

}  // namespace pirogue::jit
