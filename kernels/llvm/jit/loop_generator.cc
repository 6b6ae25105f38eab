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
  explicit LoopGenerator(llvm::Module& module)
      : b_(module.getContext()),
        function_(start_function(b_, module, b_.getVoidTy(), {b_.getPtrTy(), b_.getPtrTy()})) {}

  llvm::Function* generate(Block& kernel) {
    for (const Value* input : kernel.arguments()) emitted_[input] = next_buffer();
    emit_block(kernel);
    b_.CreateRetVoid();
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
    const std::string_view name = op.def().short_name();
    const Carried x = read(op.operands());
    if (name == "for") return emit_loop(expr::Loop(op));
    if (name == "if") return emit_branch(op, x[0]);
    if (name == "load" || name == "store") return {emit_access(op, x, name == "store")};
    if (name == "size") {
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
    if (name == "alloc") {
      if (op.parent()) fail("the llvm back end takes only allocations whose size is known at the start");
      return {next_buffer()};
    }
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

  llvm::Value* emit_access(const Operation& op, const Carried& x, bool stores) {
    const DType dtype = op.operand(0)->dtype();
    FormulaEmitter emitter = emitter_for(op.operand(1));
    llvm::Value* mask = x.size() > (stores ? 3 : 2) ? b_.CreateIsNotNull(x.back()) : nullptr;
    const Operation* ramp = op.operand(1)->producer(expr::kRampOp);
    const bool is_dense = ramp && expr::constant_index(ramp->operand(1)) == 1;
    llvm::Value* address =
        b_.CreateGEP(emitter.element_type(dtype), x[0], is_dense ? emitted_.at(ramp->operand(0)) : x[1]);
    if (stores) return emit_store(b_, x[2], address, mask);
    return emitter.from_memory(emit_load(b_, emitter.type(dtype), address, mask), dtype);
  }

  llvm::IRBuilder<> b_;
  llvm::Function* function_;
  size_t buffers_ = 0;
  std::unordered_map<const Value*, llvm::Value*> emitted_;
};

}  // namespace

llvm::Function* generate_loops(Block& kernel, llvm::Module& module) { return LoopGenerator(module).generate(kernel); }

}  // namespace pirogue::jit
