#include "kernels/llvm/jit/loops.h"

#include "support/target.h"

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

Carried emit_if(llvm::IRBuilder<>& b, llvm::Value* condition, const std::function<Carried()>& then,
                const std::function<Carried()>& otherwise) {
  llvm::BasicBlock *sides[] = {new_block(b), new_block(b)}, *after = new_block(b);
  b.CreateCondBr(condition, sides[0], sides[1]);
  std::array<Carried, 2> yields;
  for (size_t side = 0; side < 2; ++side) {
    b.SetInsertPoint(sides[side]);
    yields[side] = side == 0 ? then() : otherwise();
    sides[side] = b.CreateBr(after)->getParent();
  }
  b.SetInsertPoint(after);
  Carried results;
  for (size_t i = 0; i < yields[0].size(); ++i) {
    llvm::PHINode* phi = b.CreatePHI(yields[0][i]->getType(), 2);
    for (size_t side = 0; side < 2; ++side) phi->addIncoming(yields[side][i], sides[side]);
    results.push_back(phi);
  }
  return results;
}

namespace {

/// Where no instruction takes a mask for such elements, each lane is a branch, which a full mask should not pay.
llvm::Value* under_mask(llvm::IRBuilder<>& b, llvm::Type* type, llvm::Value* mask,
                        const std::function<llvm::Value*()>& whole, const std::function<llvm::Value*()>& masked) {
  if (!mask) return whole();
  if (type->getScalarSizeInBits() >= cpu_target().min_masked_bits) return masked();
  const auto side = [](const std::function<llvm::Value*()>& body) {
    return [&] {
      llvm::Value* value = body();
      return value->getType()->isVoidTy() ? Carried() : Carried{value};
    };
  };
  const Carried loaded = emit_if(b, b.CreateAndReduce(mask), side(whole), side(masked));
  return loaded.empty() ? nullptr : loaded[0];
}

}  // namespace

llvm::Value* emit_load(llvm::IRBuilder<>& b, llvm::Type* type, llvm::Value* address, llvm::Value* mask) {
  const llvm::Align aligned(type->getScalarSizeInBits() / 8);
  llvm::Value* zeros = llvm::Constant::getNullValue(type);
  if (address->getType()->isVectorTy()) return b.CreateMaskedGather(type, address, aligned, mask, zeros);
  return under_mask(
      b, type, mask, [&] { return b.CreateAlignedLoad(type, address, aligned); },
      [&] { return b.CreateMaskedLoad(type, address, aligned, mask, zeros); });
}

llvm::Value* emit_store(llvm::IRBuilder<>& b, llvm::Value* value, llvm::Value* address, llvm::Value* mask) {
  const llvm::Align aligned(value->getType()->getScalarSizeInBits() / 8);
  if (address->getType()->isVectorTy()) return b.CreateMaskedScatter(value, address, aligned, mask);
  return under_mask(
      b, value->getType(), mask, [&] { return b.CreateAlignedStore(value, address, aligned); },
      [&] { return b.CreateMaskedStore(value, address, aligned, mask); });
}

}  // namespace pirogue::jit
