#include "kernels/llvm/loops.h"

namespace pirogue::jit {

llvm::BasicBlock* new_block(llvm::IRBuilder<>& b) {
  return llvm::BasicBlock::Create(b.getContext(), "", b.GetInsertBlock()->getParent());
}

void emit_for(llvm::IRBuilder<>& b, llvm::Value* begin, llvm::Value* end, int64_t step,
              const std::function<void(llvm::Value*)>& body) {
  llvm::BasicBlock *before = b.GetInsertBlock(), *loop = new_block(b), *after = new_block(b);
  b.CreateCondBr(b.CreateICmpSLT(begin, end), loop, after);
  b.SetInsertPoint(loop);
  llvm::PHINode* index = b.CreatePHI(b.getInt64Ty(), 2);
  index->addIncoming(begin, before);
  body(index);
  llvm::Value* next = b.CreateNSWAdd(index, b.getInt64(step));
  index->addIncoming(next, b.GetInsertBlock());
  b.CreateCondBr(b.CreateICmpSLT(next, end), loop, after);
  b.SetInsertPoint(after);
}

void emit_if(llvm::IRBuilder<>& b, llvm::Value* condition, const std::function<void()>& body) {
  llvm::BasicBlock *then = new_block(b), *after = new_block(b);
  b.CreateCondBr(condition, then, after);
  b.SetInsertPoint(then);
  body();
  b.CreateBr(after);
  b.SetInsertPoint(after);
}

}  // namespace pirogue::jit
