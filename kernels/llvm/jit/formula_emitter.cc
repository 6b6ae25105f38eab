#include "kernels/llvm/jit/formula_emitter.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>

#include <cstring>
#include <map>
#include <mutex>
#include <unordered_map>

#include "dialects/expr/expr.h"
#include "dialects/expr/halves.h"
#include "dialects/expr/ops.h"
#include "kernels/llvm/jit/dot_product.h"
#include "pir/context.h"
#include "support/target.h"

namespace pirogue::jit {

namespace {

/// The formula of a cast from or to a half type. Each is built once, and any thread may read it.
const Block& half_conversion(DType from, DType to) {
  static Context& context = *[] {
    auto* own = new Context;
    own->add(expr::dialect());
    return own;
  }();
  static auto& formulas = *new std::map<std::pair<DType, DType>, Block>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const auto [entry, is_new] = formulas.try_emplace({from, to}, context);
  if (is_new) {
    Builder b(entry->second);
    b.create(expr::kYieldOp, {expr::convert_half({b, entry->second.add_argument(Type::scalar(from))}, to).value()});
  }
  return entry->second;
}

}  // namespace

llvm::Type* FormulaEmitter::element_type(DType dtype) const {
  if (is_float(dtype) && !is_half(dtype)) return dtype == DType::F32 ? b_.getFloatTy() : b_.getDoubleTy();
  return b_.getIntNTy(8 * size_of(dtype));
}

llvm::Type* FormulaEmitter::type(DType dtype) const {
  return lanes_ == 0 ? element_type(dtype) : llvm::FixedVectorType::get(element_type(dtype), lanes_);
}

llvm::Value* FormulaEmitter::from_memory(llvm::Value* x, DType dtype) {
  return dtype == DType::Bool ? as_bool(b_.CreateIsNotNull(x)) : x;
}

// No optimiser runs, so a comparison's result would otherwise go from a mask register to bytes and back.
llvm::Value* FormulaEmitter::as_condition(llvm::Value* x) {
  const auto* widened = llvm::dyn_cast<llvm::ZExtInst>(x);
  return widened && widened->getSrcTy()->isIntOrIntVectorTy(1) ? widened->getOperand(0) : b_.CreateIsNotNull(x);
}

llvm::Value* FormulaEmitter::emit(const Block& formula, const Operands& arguments) {
  std::unordered_map<const Value*, llvm::Value*> emitted;
  for (const Value* argument : formula.arguments()) {
    emitted[argument] = from_memory(arguments[argument->index()], argument->dtype());
  }
  for (const Operation& op : formula) {
    if (op.has(Trait::Terminator)) break;
    Operands operands;
    for (const Value* operand : op.operands()) operands.push_back(emitted.at(operand));
    emitted[op.result()] = emit_op(op, operands);
  }
  return emitted.at(formula.terminator().operand(0));
}

llvm::Value* FormulaEmitter::emit_op(const Operation& op, const Operands& x) {
  const std::string& name = op.name();
  if (name == expr::kConstantOp) return emit_constant(op.attr(kValueAttr).load());
  if (name == expr::kSelectOp) return b_.CreateSelect(as_condition(x[0]), x[1], x[2]);
  if (name == expr::kCastOp) return emit_cast(x[0], op.operand(0)->dtype(), op.result()->dtype());
  if (name == expr::kBitcastOp) return b_.CreateBitCast(x[0], type(op.result()->dtype()));
  if (name == expr::kCallOp) return emit_call(op.attr(kCalleeAttr), x);
  if (name == expr::kReduceOp) return emit_reduction(op, x[0]);
  if (name == expr::kDotOp) return emit_dot(b_, op, x[0], x[1], x[2]);
  if (name == expr::kSplatOp) return b_.CreateVectorSplat(lanes_, x[0]);
  if (name == expr::kShuffleOp) {
    return b_.CreateShuffleVector(x[0], std::vector<int>(op.attr(kPermAttr).begin(), op.attr(kPermAttr).end()));
  }
  if (name != expr::kRampOp) return emit_arithmetic(name, x, op.operand(0)->dtype());
  llvm::Value* steps = b_.CreateMul(b_.CreateStepVector(type(DType::I64)), b_.CreateVectorSplat(lanes_, x[1]));
  return b_.CreateAdd(b_.CreateVectorSplat(lanes_, x[0]), steps);
}

llvm::Value* FormulaEmitter::emit_constant(const Tensor& value) {
  if (type(value.dtype())->isFPOrFPVectorTy()) return llvm::ConstantFP::get(type(value.dtype()), value.floats()[0]);
  uint64_t bits = 0;
  std::memcpy(&bits, value.data(), value.byte_size());
  return from_memory(llvm::ConstantInt::get(type(value.dtype()), bits), value.dtype());
}

llvm::Value* FormulaEmitter::emit_arithmetic(std::string_view name, const Operands& x, DType dtype) {
  return is_float(dtype) ? emit_on_floats(name, x) : from_memory(emit_on_integers(name, x, is_signed(dtype)), dtype);
}

llvm::Value* FormulaEmitter::emit_reduction(const Operation& op, llvm::Value* x) {
  const std::string with = "expr." + op.attr(kWithAttr);
  if (op.result()->dtype() == DType::Bool && with == expr::kMaximumOp) {
    return as_bool(b_.CreateOrReduce(b_.CreateIsNotNull(x)));
  }
  for (auto half = static_cast<unsigned>(expr::lanes_of(op.operand(0))) / 2; half > 0; half /= 2) {
    const auto lanes_from = [&](unsigned first) {
      return b_.CreateShuffleVector(x, llvm::createSequentialMask(first, half, 0));
    };
    x = FormulaEmitter(b_, half).emit_arithmetic(with, {lanes_from(0), lanes_from(half)}, op.result()->dtype());
  }
  return b_.CreateExtractElement(x, uint64_t{0});
}

// AVX-512's own conversion to bf16 is of no use, since it flushes denormals.
llvm::Value* FormulaEmitter::emit_half_cast(llvm::Value* x, DType from, DType to) {
  llvm::Type* halves = x->getType()->getWithNewType(b_.getHalfTy());
  if (cpu_target().converts_f16 && from == DType::F16) {
    return emit_cast(b_.CreateFPExt(b_.CreateBitCast(x, halves), type(DType::F32)), DType::F32, to);
  }
  if (cpu_target().converts_f16 && from == DType::F32 && to == DType::F16) {
    return b_.CreateBitCast(b_.CreateFPTrunc(x, halves), type(to));
  }
  return emit(half_conversion(from, to), {x});
}

llvm::Value* FormulaEmitter::emit_cast(llvm::Value* x, DType from, DType to) {
  if (from == to) return x;
  if (is_half(from) || is_half(to)) return emit_half_cast(x, from, to);
  llvm::Type* type = this->type(to);
  if (to == DType::Bool) {
    return as_bool(is_float(from) ? b_.CreateFCmpUNE(x, llvm::Constant::getNullValue(x->getType()))
                                  : b_.CreateIsNotNull(x));
  }
  if (is_float(from) && is_float(to)) return b_.CreateFPCast(x, type);
  if (is_float(to)) return is_signed(from) ? b_.CreateSIToFP(x, type) : b_.CreateUIToFP(x, type);
  // The plain conversion gives poison for NaN and for what is out of range.
  if (is_float(from)) x = b_.CreateIntrinsic(this->type(DType::I64), llvm::Intrinsic::fptosi_sat, {x});
  return b_.CreateIntCast(x, type, is_signed(from));
}

llvm::Value* FormulaEmitter::emit_on_floats(std::string_view name, const Operands& x) {
  const auto intrinsic = [&](llvm::Intrinsic::ID id) { return b_.CreateIntrinsic(x[0]->getType(), id, x); };
  if (name == expr::kAddOp) return b_.CreateFAdd(x[0], x[1]);
  if (name == expr::kSubOp) return b_.CreateFSub(x[0], x[1]);
  if (name == expr::kMulOp) return b_.CreateFMul(x[0], x[1]);
  if (name == expr::kDivOp) return b_.CreateFDiv(x[0], x[1]);
  if (name == expr::kRemOp) return b_.CreateFRem(x[0], x[1]);
  if (name == expr::kNegOp) return b_.CreateFNeg(x[0]);
  if (name == expr::kMinOp) return b_.CreateSelect(b_.CreateFCmpOLT(x[1], x[0]), x[1], x[0]);
  if (name == expr::kMaxOp) return b_.CreateSelect(b_.CreateFCmpOLT(x[0], x[1]), x[1], x[0]);
  if (name == expr::kMinimumOp || name == expr::kMaximumOp) {
    return b_.CreateSelect(b_.CreateFCmpUNO(x[1], x[1]), x[1],
                           emit_on_floats(name == expr::kMinimumOp ? expr::kMinOp : expr::kMaxOp, x));
  }
  if (name == expr::kLtOp) return as_bool(b_.CreateFCmpOLT(x[0], x[1]));
  if (name == expr::kLeOp) return as_bool(b_.CreateFCmpOLE(x[0], x[1]));
  if (name == expr::kEqOp) return as_bool(b_.CreateFCmpOEQ(x[0], x[1]));
  if (name == expr::kNeOp) return as_bool(b_.CreateFCmpUNE(x[0], x[1]));
  if (name == expr::kAbsOp) return intrinsic(llvm::Intrinsic::fabs);
  if (name == expr::kFmaOp) return intrinsic(llvm::Intrinsic::fmuladd);
  if (name == expr::kSqrtOp) return intrinsic(llvm::Intrinsic::sqrt);
  if (name == expr::kFloorOp) return intrinsic(llvm::Intrinsic::floor);
  if (name == expr::kCeilOp) return intrinsic(llvm::Intrinsic::ceil);
  if (name == expr::kRintOp) return intrinsic(llvm::Intrinsic::rint);
  fail("the llvm back end has no code for {}", name);
}

llvm::Value* FormulaEmitter::emit_on_integers(std::string_view name, const Operands& x, bool is_signed) {
  namespace id = llvm::Intrinsic;
  llvm::Value* zero = llvm::Constant::getNullValue(x[0]->getType());
  llvm::Value* last_bit = llvm::ConstantInt::get(x[0]->getType(), x[0]->getType()->getScalarSizeInBits() - 1);
  if (name == expr::kAddOp) return b_.CreateAdd(x[0], x[1]);
  if (name == expr::kSubOp) return b_.CreateSub(x[0], x[1]);
  if (name == expr::kMulOp) return b_.CreateMul(x[0], x[1]);
  if (name == expr::kDivOp || name == expr::kRemOp) return emit_division(name == expr::kRemOp, x[0], x[1], is_signed);
  if (name == expr::kNegOp) return b_.CreateNeg(x[0]);
  if (name == expr::kAbsOp) return is_signed ? b_.CreateBinaryIntrinsic(id::abs, x[0], b_.getFalse()) : x[0];
  if (name == expr::kMinOp || name == expr::kMinimumOp) {
    return b_.CreateBinaryIntrinsic(is_signed ? id::smin : id::umin, x[0], x[1]);
  }
  if (name == expr::kMaxOp || name == expr::kMaximumOp) {
    return b_.CreateBinaryIntrinsic(is_signed ? id::smax : id::umax, x[0], x[1]);
  }
  if (name == expr::kLtOp) return as_bool(is_signed ? b_.CreateICmpSLT(x[0], x[1]) : b_.CreateICmpULT(x[0], x[1]));
  if (name == expr::kLeOp) return as_bool(is_signed ? b_.CreateICmpSLE(x[0], x[1]) : b_.CreateICmpULE(x[0], x[1]));
  if (name == expr::kEqOp) return as_bool(b_.CreateICmpEQ(x[0], x[1]));
  if (name == expr::kNeOp) return as_bool(b_.CreateICmpNE(x[0], x[1]));
  if (name == expr::kAndOp) return b_.CreateAnd(x[0], x[1]);
  if (name == expr::kOrOp) return b_.CreateOr(x[0], x[1]);
  if (name == expr::kXorOp) return b_.CreateXor(x[0], x[1]);
  if (name != expr::kShlOp && name != expr::kShrOp) fail("the llvm back end has no code for {}", name);
  llvm::Value* in_range = b_.CreateICmpULE(x[1], last_bit);
  if (name == expr::kShrOp && is_signed) return b_.CreateAShr(x[0], b_.CreateSelect(in_range, x[1], last_bit));
  return b_.CreateSelect(in_range, name == expr::kShlOp ? b_.CreateShl(x[0], x[1]) : b_.CreateLShr(x[0], x[1]), zero);
}

// The instruction traps on a divisor of 0, and on the lowest integer by -1.
llvm::Value* FormulaEmitter::emit_division(bool wants_remainder, llvm::Value* a, llvm::Value* b, bool is_signed) {
  llvm::Type* type = a->getType();
  llvm::Value *is_zero = b_.CreateIsNull(b), *zero = llvm::Constant::getNullValue(type);
  llvm::Value* is_minus_one =
      is_signed ? b_.CreateICmpEQ(b, llvm::Constant::getAllOnesValue(type)) : b_.CreateIsNotNull(zero);
  llvm::Value* divisor = b_.CreateSelect(b_.CreateOr(is_zero, is_minus_one), llvm::ConstantInt::get(type, 1), b);
  if (wants_remainder) return is_signed ? b_.CreateSRem(a, divisor) : b_.CreateURem(a, divisor);
  llvm::Value* quotient = is_signed ? b_.CreateSDiv(a, divisor) : b_.CreateUDiv(a, divisor);
  return b_.CreateSelect(is_zero, zero, b_.CreateSelect(is_minus_one, b_.CreateNeg(a), quotient));
}

llvm::Value* FormulaEmitter::emit_call(const std::string& callee, const Operands& x) {
  llvm::Type* element = x[0]->getType()->getScalarType();
  const llvm::FunctionCallee function = b_.GetInsertBlock()->getModule()->getOrInsertFunction(
      callee, llvm::FunctionType::get(element, std::vector(x.size(), element), false));
  if (lanes_ == 0) return b_.CreateCall(function, x);
  llvm::Value* result = x[0];
  for (unsigned lane = 0; lane < lanes_; ++lane) {
    Operands scalars;
    for (llvm::Value* operand : x) scalars.push_back(b_.CreateExtractElement(operand, lane));
    result = b_.CreateInsertElement(result, b_.CreateCall(function, scalars), lane);
  }
  return result;
}

}  // namespace pirogue::jit
