#include "kernels/llvm/jit/epilogue_emitter.h"

#include "support/target.h"

namespace pirogue::jit {

EpilogueEmitter::EpilogueEmitter(llvm::IRBuilder<>& b, const Epilogue& epilogue, llvm::Value* target)
    : b_(b),
      epilogue_(epilogue),
      emitter_(b, float_lanes()),
      result_(load_field(b, b.getPtrTy(), target, offsetof(Epilogue::Target, result))) {
  allow_fused_multiply_adds(b);
  for (size_t i = 0; i < epilogue.residual_count(); ++i) {
    residuals_.push_back(
        load_field(b, b.getPtrTy(), target, offsetof(Epilogue::Target, residuals) + i * sizeof(void*)));
  }
}

void EpilogueEmitter::load_parameters(llvm::Value* packed, llvm::Value* channel) {
  const size_t count = epilogue_.parameters().size();
  llvm::Type* vector = emitter_.type(DType::F32);
  llvm::Value* first = b_.CreateGEP(b_.getFloatTy(), packed, b_.CreateMul(channel, b_.getInt64(count)));
  parameters_.clear();
  for (size_t i = 0; i < count; ++i) {
    parameters_.push_back(b_.CreateLoad(vector, b_.CreateConstGEP1_64(vector, first, i)));
  }
}

void EpilogueEmitter::store(llvm::Value* sums, llvm::Value* offset, llvm::Value* mask) {
  const DType dtype = epilogue_.dtype();
  const auto at = [&](llvm::Value* base) { return b_.CreateGEP(emitter_.element_type(dtype), base, offset); };
  Carried arguments = parameters_;
  arguments.insert(arguments.begin(), sums);
  for (llvm::Value* residual : residuals_) {
    arguments.push_back(emitter_.emit_cast(emit_load(b_, emitter_.type(dtype), at(residual), mask), dtype, DType::F32));
  }
  emit_store(b_, emitter_.emit_cast(emitter_.emit(epilogue_.formula(), arguments), DType::F32, dtype), at(result_),
             mask);
}

void EpilogueEmitter::prefetch(llvm::Value* offset, int64_t count) {
  Carried tensors = residuals_;
  tensors.push_back(result_);
  for (llvm::Value* tensor : tensors) {
    llvm::Value* first = b_.CreateGEP(emitter_.element_type(epilogue_.dtype()), tensor, offset);
    for (size_t byte = 0; byte < count * size_of(epilogue_.dtype()); byte += kCacheLine) {
      emit_prefetch(b_, b_.CreateConstGEP1_64(b_.getInt8Ty(), first, byte));
    }
  }
}

void emit_whole_or_masked(llvm::IRBuilder<>& b, llvm::Value* count, const std::function<void(llvm::Value*)>& body) {
  const auto side = [&](bool is_whole) {
    return [&, is_whole] {
      body(is_whole ? nullptr : first_lanes(b, float_lanes(), count));
      return Carried();
    };
  };
  emit_if(b, b.CreateICmpSGE(count, b.getInt64(float_lanes())), side(true), side(false));
}

}  // namespace pirogue::jit
