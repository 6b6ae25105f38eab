#include "kernels/llvm/jit/loop_generator.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/Pass.h>
#include <llvm/Transforms/Scalar.h>

#include "dialects/expr/expr.h"
#include "dialects/expr/ops.h"
#include "dialects/expr/statements.h"
#include "kernels/llvm/jit/formula_emitter.h"
#include "kernels/llvm/jit/loops.h"

namespace pirogue::jit {
namespace {

class LoopGenerator {
 public:
  LoopGenerator(llvm::Module& module, bool is_microkernel)
      : is_microkernel_(is_microkernel),
        b_(module.getContext()),
        function_(start_function(b_, module, b_.getVoidTy(), {b_.getPtrTy(), b_.getPtrTy()})) {
    b_.getFastMathFlags().setAllowContract(is_microkernel);
  }

  llvm::Function* generate(Block& kernel) {
    for (const Value* input : kernel.arguments()) emitted_[input] = next_buffer();
    emit_block(kernel);
    b_.CreateRetVoid();
    erase_unused();
    if (llvm::isa<llvm::AllocaInst>(function_->front().front())) {
      llvm::legacy::FunctionPassManager passes(function_->getParent());
      passes.add(llvm::createSROAPass());
      passes.run(*function_);
    }
    return function_;
  }

 private:
  llvm::Value* next_buffer() { return load_field(b_, b_.getPtrTy(), function_->getArg(0), buffers_++ * sizeof(void*)); }
  FormulaEmitter emitter_for(const Value* like) { return {b_, static_cast<unsigned>(expr::lanes_of(like))}; }

  /// Such as the index vector of a dense access, for which loop strength reduction would keep a register.
  void erase_unused() {
    for (llvm::BasicBlock& block : *function_) {
      for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::reverse(block))) {
        if (instruction.use_empty() && !instruction.isTerminator() && !instruction.mayHaveSideEffects()) {
          instruction.eraseFromParent();
        }
      }
    }
  }

  Carried read(const Values& values) const {
    Carried emitted;
    for (const Value* value : values) emitted.push_back(emitted_.at(value));
    return emitted;
  }

  void write(const Values& values, const Carried& emitted) {
    for (size_t i = 0; i < values.size(); ++i) emitted_[values[i]] = emitted[i];
  }

  /// Gives what the block yields.
  Carried emit_block(Block& block) {
    for (Operation& op : block) {
      if (!op.has(Trait::Terminator)) write(op.results(), emit_op(op));
    }
    return read(block.terminator().operands());
  }

  Carried emit_op(Operation& op) {
    const Carried x = read(op.operands());
    if (op.is(expr::kForOp)) return emit_loop(expr::Loop(op));
    if (op.is(expr::kIfOp)) return emit_branch(op, x[0]);
    if (op.is(expr::kLoadOp) || op.is(expr::kStoreOp)) return {emit_access(op, x, op.is(expr::kStoreOp))};
    if (op.is(expr::kSizeOp)) {
      return {load_field(b_, b_.getInt64Ty(), function_->getArg(1), op.attr(kIndexAttr) * sizeof(int64_t))};
    }
    if (op.is(expr::kAllocaOp)) return {emit_alloca(op)};
    if (op.is(expr::kPollOp)) return {b_.CreateLoad(b_.getInt8Ty(), x[0], /*isVolatile=*/true)};
    if (op.is(expr::kWhileOp)) return emit_while(op);
    if (op.is(expr::kReturnOp)) {
      b_.CreateRetVoid();
      b_.SetInsertPoint(new_block(b_));
      return {};
    }
    if (op.is(expr::kAllocOp)) {
      if (op.parent()) fail("the llvm back end takes only allocations whose size is known at the start");
      if (!is_microkernel_) return {next_buffer()};
      llvm::AllocaInst* stack = b_.CreateAlloca(FormulaEmitter(b_, 0).type(op.result()->dtype()), x[0]);
      stack->setAlignment(llvm::Align(kCacheLine));
      return {stack};
    }
    if (op.is(expr::kPrefetchOp)) return {emit_prefetch(op.operand(0)->dtype(), x[0], x[1])};
    return {emitter_for(op.result()).emit_op(op, x)};
  }

  Carried emit_loop(const expr::Loop& loop) {
    return emit_for(b_, emitted_.at(loop.begin()), emitted_.at(loop.end()), loop.step(), read(loop.initial()),
                    [&](llvm::Value* counter, const Carried& carried) {
                      emitted_[loop.counter()] = counter;
                      write(loop.carried(), carried);
                      return emit_block(loop.body());
                    });
  }

  llvm::Value* emit_alloca(const Operation& op) {
    llvm::BasicBlock& entry = function_->getEntryBlock();
    llvm::Type* element = FormulaEmitter(b_, 0).element_type(op.result()->dtype());
    llvm::AllocaInst* memory =
        llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(llvm::ArrayType::get(element, op.attr(kCountAttr)));
    memory->setAlignment(llvm::Align(kCacheLine));
    return memory;
  }

  Carried emit_while(const Operation& op) {
    llvm::BasicBlock *body = new_block(b_), *after = new_block(b_);
    b_.CreateBr(body);
    b_.SetInsertPoint(body);
    b_.CreateCondBr(b_.CreateIsNotNull(emit_block(op.region())[0]), body, after);
    b_.SetInsertPoint(after);
    return {};
  }

  Carried emit_branch(const Operation& op, llvm::Value* condition) {
    return emit_if(
        b_, b_.CreateIsNotNull(condition), [&] { return emit_block(op.region(0)); },
        [&] { return emit_block(op.region(1)); });
  }

  llvm::Value* emit_prefetch(DType dtype, llvm::Value* buffer, llvm::Value* index) {
    llvm::Value *address = b_.CreateGEP(FormulaEmitter(b_, 0).type(dtype), buffer, index), *read = b_.getInt32(0),
                *into_l1 = b_.getInt32(3), *data = b_.getInt32(1);
    return b_.CreateIntrinsic(llvm::Intrinsic::prefetch, {b_.getPtrTy()}, {address, read, into_l1, data});
  }

  llvm::Value* emit_access(const Operation& op, const Carried& x, bool stores) {
    const DType dtype = op.operand(0)->dtype();
    FormulaEmitter emitter = emitter_for(op.operand(1));
    const Value* lanes = x.size() > (stores ? 3 : 2) ? op.operands().back() : nullptr;
    const Operation* ramp = op.operand(1)->producer(expr::kRampOp);
    const bool is_dense = ramp && expr::constant_index(ramp->operand(1)) == 1;
    llvm::Value* address =
        b_.CreateGEP(emitter.element_type(dtype), x[0], is_dense ? emitted_.at(ramp->operand(0)) : x[1]);
    if (lanes && is_dense && !stores) {
      // A mask that is the same in all lanes, as for padding, chooses between the address and that of zeros.
      const Operation* both = lanes->producer(expr::kAndOp);
      if (const Operation* uniform = (both ? both->operand(0) : lanes)->producer(expr::kSplatOp)) {
        address = b_.CreateSelect(emitter.as_condition(emitted_.at(uniform->operand(0))), address, zeros());
        lanes = both ? both->operand(1) : nullptr;
      }
    }
    llvm::Value* mask = lanes ? emitter.as_condition(emitted_.at(lanes)) : nullptr;
    if (stores) return emit_store(b_, x[2], address, mask);
    return emitter.from_memory(emit_load(b_, emitter.type(dtype), address, mask), dtype);
  }

  /// Enough for any vector.
  llvm::Value* zeros() {
    llvm::Type* type = llvm::ArrayType::get(b_.getInt64Ty(), expr::kMaxLanes);
    auto* global = llvm::cast<llvm::GlobalVariable>(function_->getParent()->getOrInsertGlobal("zeros", type));
    global->setInitializer(llvm::Constant::getNullValue(type));
    global->setConstant(true);
    global->setLinkage(llvm::GlobalValue::PrivateLinkage);
    global->setAlignment(llvm::Align(kCacheLine));
    return global;
  }

  bool is_microkernel_;
  llvm::IRBuilder<> b_;
  llvm::Function* function_;
  size_t buffers_ = 0;
  std::unordered_map<const Value*, llvm::Value*> emitted_;
};

}  // namespace

llvm::Function* generate_loops(Block& kernel, llvm::Module& module) {
  return LoopGenerator(module, false).generate(kernel);
}

llvm::Function* generate_microkernel(Block& kernel, llvm::Module& module) {
  return LoopGenerator(module, true).generate(kernel);
}

}  // namespace pirogue::jit
