#include "kernels/llvm/fusion/region_generator.h"

#include <array>
#include <utility>

#include "dialects/kernel/ops.h"
#include "kernels/llvm/fusion/small_ops.h"
#include "kernels/llvm/jit/loops.h"
#include "pir/inference.h"

namespace pirogue::jit {
namespace {

using Helds = std::vector<Held>;

SmallEmitter find_emitter(const Operation& op) {
  const SmallEmitter moves = find_movement_emitter(op.name());
  return moves ? moves : find_arithmetic_emitter(op.name());
}

/// Declines an op that does not accept its operands. That is an error only if a run reaches the op, and the interpreter
/// then names it.
Helds infer_results(const Operation& op, const Helds& operands) {
  std::vector<Facts> facts;
  for (const Held& operand : operands) facts.push_back(operand.facts);
  Helds results;
  try {
    for (Facts& result : infer(op, facts)) {
      const auto shape = result.type.static_shape();
      if (!shape) throw Declined("a shape depends on data");
      checked_byte_size(result.type.dtype(), *shape);
      results.push_back({std::move(result)});
    }
  } catch (const Error& error) {
    throw Declined(error.what());
  }
  return results;
}

class RegionGenerator {
 public:
  RegionGenerator(const Substitutes& substitutes, llvm::Module& module, RegionData& data)
      : substitutes_(substitutes), data_(data), code_(module, data), b_(code_.builder()) {}

  llvm::Function* generate(const Site& site, const Signature& signature) {
    for (size_t i = 0; i < site.inputs.size(); ++i) {
      held_[site.inputs[i]] = {signature.inputs[i], nullptr, pointer(offsetof(RegionCall, inputs), i)};
    }
    const Operation& op = site.root();
    const Helds results = op.has(Trait::Branch)
                              ? emit_branch(op)
                              : emit_trips(op, b_.getTrue(), read(op.region().arguments()),
                                           code_.field(b_.getInt64Ty(), offsetof(RegionCall, trips_made)), nullptr);
    for (size_t i = 0; i < results.size(); ++i) {
      data_.output_shapes.push_back(results[i].shape());
      if (results[i].vector || op.has(Trait::Branch)) {
        code_.store(code_.vector_of(results[i]), pointer(offsetof(RegionCall, outputs), i));
      }
    }
    b_.CreateRet(b_.getInt64(0));
    return code_.function();
  }

 private:
  llvm::Value* pointer(size_t list, size_t index) {
    return load_field(b_, b_.getPtrTy(), code_.field(b_.getPtrTy(), list), index * sizeof(void*));
  }

  Helds read(const Values& values) {
    Helds helds;
    for (const Value* value : values) {
      helds.push_back(value->constant() ? code_.constant(value->constant()->load()) : held_.at(value));
    }
    return helds;
  }

  llvm::Value* is_true(const Held& condition) {
    if (condition.size() != 1) throw Declined("a condition must be one bool");
    return b_.CreateIsNotNull(code_.integer(condition, 0));
  }

  /// Gives what the block yields.
  Helds emit_block(const Block& block) {
    for (const Operation& op : block) {
      if (op.has(Trait::Constant | Trait::Terminator)) continue;
      const Helds results = emit_op(op);
      for (const Value* result : op.results()) held_[result] = results[result->index()];
    }
    return read(block.terminator().operands());
  }

  Helds emit_op(const Operation& op) {
    if (!can_generate(op)) throw Declined("an op has no emitter");
    if (op.is(kernel::kCallOp)) return emit_block(op.region());
    if (op.has(Trait::Branch)) return emit_branch(op);
    const Helds operands = read(op.operands());
    if (op.has(Trait::Loop)) {
      return emit_trips(op, is_true(operands[0]), {operands.begin() + 1, operands.end()}, b_.getInt64(0), &op);
    }
    if (op.is(kernel::kCopyOp)) return {{operands[0].facts, code_.vector_of(operands[0])}};

    Helds results = infer_results(op, operands);
    if (op.has(Trait::View)) return {{results[0].facts, operands[0].vector, operands[0].memory}};
    if (const SmallEmitter emit = find_emitter(op)) {
      emit({code_, op, operands, results});
      return results;
    }
    const Block& substitute = *substitutes_.at(&op);
    return op.def().expand ? emit_block(substitute) : Helds{emit_formula(substitute, operands, results[0])};
  }

  Held emit_formula(const Block& formula, const Helds& operands, Held result) {
    code_.vector_type(result.dtype(), result.size());
    code_.spend(static_cast<int64_t>(formula.size()), DType::F32, result.size());
    std::vector<llvm::Value*> arguments;
    for (const Held& operand : operands) arguments.push_back(code_.broadcast(operand, result.shape()));
    // A function from the maths library is called for each lane.
    const size_t before = b_.GetInsertBlock()->size();
    result.vector = FormulaEmitter(b_, result.size()).emit(formula, arguments);
    code_.spend(static_cast<int64_t>(b_.GetInsertBlock()->size() - before));
    return result;
  }

  /// Values as they leave a block: the small ones in registers, and nothing known of their elements.
  Helds settled(Helds helds) {
    for (Held& each : helds) {
      each = each.size() > kSmall ? Held{{each.facts.type}, nullptr, each.memory}
                                  : Held{{each.facts.type}, code_.vector_of(each)};
    }
    return helds;
  }

  /// Starts the values of a block that several lead to, as those from the first.
  Helds start_join(Helds helds, llvm::BasicBlock* from) {
    for (Held& each : helds) {
      if (!each.vector) continue;
      llvm::PHINode* phi = b_.CreatePHI(each.vector->getType(), 2);
      phi->addIncoming(std::exchange(each.vector, phi), from);
    }
    return helds;
  }

  /// A large tensor must be the same memory on every way in.
  static void join(const Helds& joined, const Helds& helds, llvm::BasicBlock* from) {
    for (size_t i = 0; i < joined.size(); ++i) {
      if (joined[i].facts.type != helds[i].facts.type || joined[i].memory != helds[i].memory) {
        throw Declined("a shape or a buffer changes");
      }
      if (joined[i].vector) llvm::cast<llvm::PHINode>(joined[i].vector)->addIncoming(helds[i].vector, from);
    }
  }

  Helds emit_branch(const Operation& op) {
    llvm::BasicBlock *after = new_block(b_), *sides[] = {new_block(b_), new_block(b_)};
    b_.CreateCondBr(is_true(read(op.operands())[0]), sides[0], sides[1]);
    std::array<Helds, 2> yields;
    for (size_t i = 0; i < 2; ++i) {
      b_.SetInsertPoint(sides[i]);
      yields[i] = settled(emit_block(op.region(i)));
      sides[i] = b_.CreateBr(after)->getParent();
    }
    b_.SetInsertPoint(after);
    Helds results = start_join(yields[0], sides[0]);
    join(results, yields[1], sides[1]);
    return results;
  }

  /// `place` is null for the outermost loop, whose instruction names it.
  Helds emit_trips(const Operation& loop, llvm::Value* starts, const Helds& operands, llvm::Value* trips_made,
                   const Operation* place) {
    const Helds initial = settled(operands);
    llvm::Value *most = code_.field(b_.getInt64Ty(), offsetof(RegionCall, max_trips)),
                *interrupt = code_.field(b_.getPtrTy(), offsetof(RegionCall, interrupt));
    llvm::BasicBlock *before = b_.GetInsertBlock(), *body = new_block(b_), *after = new_block(b_);
    b_.CreateCondBr(starts, body, after);

    b_.SetInsertPoint(body);
    llvm::PHINode* trips = b_.CreatePHI(b_.getInt64Ty(), 2);
    const Helds carried = start_join(initial, before);
    for (const Value* argument : loop.region().arguments()) held_[argument] = carried[argument->index()];
    for (llvm::Value* may_go_on : {b_.CreateICmpSLT(trips, most),
                                   b_.CreateIsNull(b_.CreateLoad(b_.getInt8Ty(), interrupt, /*isVolatile=*/true))}) {
      code_.require(may_go_on, b_.getInt64(0), place, [](int64_t, const Limits& limits) { limits.stop(); });
    }
    const Helds yields = emit_block(loop.region()), next = settled({yields.begin() + 1, yields.end()});
    llvm::Value* next_trips = b_.CreateAdd(trips, b_.getInt64(1));
    llvm::BasicBlock* latch = b_.CreateCondBr(is_true(yields[0]), body, after)->getParent();
    trips->addIncoming(trips_made, before);
    trips->addIncoming(next_trips, latch);
    join(carried, next, latch);

    b_.SetInsertPoint(after);
    Helds results = start_join(initial, before);
    join(results, next, latch);
    return results;
  }

  const Substitutes& substitutes_;
  RegionData& data_;
  SmallTensors code_;
  llvm::IRBuilder<>& b_;
  std::unordered_map<const Value*, Held> held_;
};

}  // namespace

bool can_generate(const Operation& op) {
  return op.has(Trait::Constant | Trait::Terminator | Trait::View | Trait::Branch | Trait::Loop) || op.def().formula ||
         op.def().expand || op.def().dialect() == "kernel" || find_emitter(op);
}

llvm::Function* generate_region(const Site& site, const Signature& signature, const Substitutes& substitutes,
                                llvm::Module& module, RegionData& data) {
  return RegionGenerator(substitutes, module, data).generate(site, signature);
}

}  // namespace pirogue::jit
