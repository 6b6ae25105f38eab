#pragma once

#include <llvm/IR/IRBuilder.h>

#include "pir/operation.h"

namespace pirogue::jit {

/// Emits an `expr.dot` of one register, in the target's own instructions.
llvm::Value* emit_dot(llvm::IRBuilder<>& b, const Operation& op, llvm::Value* sum, llvm::Value* x, llvm::Value* y);

}  // namespace pirogue::jit
