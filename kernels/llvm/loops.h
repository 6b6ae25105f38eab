#pragma once

#include <llvm/IR/IRBuilder.h>

#include <functional>

namespace pirogue::jit {

/// Emits `for (int64_t i = begin; i < end; i += step) body(i)`.
void emit_for(llvm::IRBuilder<>& b, llvm::Value* begin, llvm::Value* end, int64_t step,
              const std::function<void(llvm::Value*)>& body);

/// Emits `if (condition) body()`.
void emit_if(llvm::IRBuilder<>& b, llvm::Value* condition, const std::function<void()>& body);

llvm::BasicBlock* new_block(llvm::IRBuilder<>& b);

}  // namespace pirogue::jit
