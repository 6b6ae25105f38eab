#pragma once

#include "kernels/llvm/gemm/epilogue.h"
#include "kernels/llvm/jit/formula_emitter.h"
#include "kernels/llvm/jit/loops.h"

namespace pirogue::jit {

/// Applies an epilogue to vectors of sums, and stores them.
class EpilogueEmitter {
 public:
  /// `target` points to a `Epilogue::Target`.
  EpilogueEmitter(llvm::IRBuilder<>& b, const Epilogue& epilogue, llvm::Value* target);

  /// Takes the parameters of the vector that begins at `channel`, as `pack_parameters` lays them out.
  void load_parameters(llvm::Value* packed, llvm::Value* channel);
  /// At so many elements into the target. `mask` may be null.
  void store(llvm::Value* sums, llvm::Value* offset, llvm::Value* mask);
  /// Asks for the memory that storing so many elements there will touch.
  void prefetch(llvm::Value* offset, int64_t count);

 private:
  llvm::IRBuilder<>& b_;
  const Epilogue& epilogue_;
  FormulaEmitter emitter_;
  llvm::Value* result_;
  Carried residuals_, parameters_;
};

/// Calls `body` with no mask if `count` fills a vector, and else with that of the first `count` lanes.
void emit_whole_or_masked(llvm::IRBuilder<>& b, llvm::Value* count, const std::function<void(llvm::Value* mask)>& body);

}  // namespace pirogue::jit
