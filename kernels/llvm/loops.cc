#include "kernels/llvm/loops.h"

namespace pirogue::jit {

llvm::BasicBlock* new_block(llvm::IRBuilder<>& b) {
  return llvm::BasicBlock::Create(b.getContext(), "", b.GetInsertBlock()->getParent());
}

llvm::Function* start_function(llvm::IRBuilder<>& b, llvm::Module& module, llvm::Type* result,
                               llvm::ArrayRef<llvm::Type*> parameters) {
  auto* function = llvm::Function::Create(llvm::FunctionType::get(result, parameters, false),
                                          llvm::Function::ExternalLinkage, "", module);
  b.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "", function));
  return function;
}

llvm::Value* load_field(llvm::IRBuilder<>& b, llvm::Type* type, llvm::Value* base, size_t offset) {
  return b.CreateLoad(type, b.CreateConstGEP1_64(b.getInt8Ty(), base, offset));
}

llvm::Value* first_lanes(llvm::IRBuilder<>& b, unsigned lanes, llvm::Value* count) {
  llvm::Value* few =
      b.CreateTrunc(b.CreateBinaryIntrinsic(llvm::Intrinsic::umin, count, b.getInt64(lanes)), b.getInt32Ty());
  return b.CreateICmpULT(b.CreateStepVector(llvm::FixedVectorType::get(b.getInt32Ty(), lanes)),
                         b.CreateVectorSplat(lanes, few));
}

Carried emit_for(llvm::IRBuilder<>& b, llvm::Value* begin, llvm::Value* end, int64_t step, const Carried& initial,
                 const std::function<Carried(llvm::Value*, Carried)>& body) {
  llvm::BasicBlock *before = b.GetInsertBlock(), *loop = new_block(b), *after = new_block(b);
  b.CreateCondBr(b.CreateICmpSLT(begin, end), loop, after);
  const auto phis_from = [&](const Carried& values) {
    Carried phis;
    for (llvm::Value* value : values) {
      llvm::PHINode* phi = b.CreatePHI(value->getType(), 2);
      phi->addIncoming(value, before);
      phis.push_back(phi);
    }
    return phis;
  };

  b.SetInsertPoint(loop);
  llvm::Value* index = phis_from({begin})[0];
  const Carried current = phis_from(initial), next = body(index, current);
  llvm::Value* next_index = b.CreateNSWAdd(index, b.getInt64(step));
  llvm::BasicBlock* latch = b.GetInsertBlock();
  b.CreateCondBr(b.CreateICmpSLT(next_index, end), loop, after);

  b.SetInsertPoint(after);
  const Carried last = phis_from(initial);
  llvm::cast<llvm::PHINode>(index)->addIncoming(next_index, latch);
  for (size_t i = 0; i < next.size(); ++i) {
    for (llvm::Value* phi : {current[i], last[i]}) llvm::cast<llvm::PHINode>(phi)->addIncoming(next[i], latch);
  }
  return last;
}

void emit_for(llvm::IRBuilder<>& b, llvm::Value* begin, llvm::Value* end, int64_t step,
              const std::function<void(llvm::Value*)>& body) {
  emit_for(b, begin, end, step, {}, [&](llvm::Value* index, const Carried&) {
    body(index);
    return Carried();
  });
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
