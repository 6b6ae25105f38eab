#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <functional>
#include <vector>

namespace pirogue::jit {

/// Emits `for (int64_t i = begin; i < end; i += step) body(i)`.
void emit_for(llvm::IRBuilder<>& b, llvm::Value* begin, llvm::Value* end, int64_t step,
              const std::function<void(llvm::Value*)>& body);

using Carried = std::vector<llvm::Value*>;

/// The same, with values that pass from one trip to the next. Gives those of the last.
Carried emit_for(llvm::IRBuilder<>& b, llvm::Value* begin, llvm::Value* end, int64_t step, const Carried& initial,
                 const std::function<Carried(llvm::Value* index, Carried)>& body);

/// Gives the values of the side that ran.
Carried emit_if(llvm::IRBuilder<>& b, llvm::Value* condition, const std::function<Carried()>& then,
                const std::function<Carried()>& otherwise);

/// These two take one address, or one for each lane. `mask` may be null; a lane that is masked off loads zero.
llvm::Value* emit_load(llvm::IRBuilder<>& b, llvm::Type* type, llvm::Value* address, llvm::Value* mask);
llvm::Value* emit_store(llvm::IRBuilder<>& b, llvm::Value* value, llvm::Value* address, llvm::Value* mask);

llvm::BasicBlock* new_block(llvm::IRBuilder<>& b);

/// Adds a function to `module`, and puts `b` at its start.
llvm::Function* start_function(llvm::IRBuilder<>& b, llvm::Module& module, llvm::Type* result,
                               llvm::ArrayRef<llvm::Type*> parameters);

/// The field at `offset` bytes of the struct that `base` points to.
llvm::Value* load_field(llvm::IRBuilder<>& b, llvm::Type* type, llvm::Value* base, size_t offset);

}  // namespace pirogue::jit
