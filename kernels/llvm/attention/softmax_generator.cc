#include "kernels/llvm/attention/softmax_generator.h"

#include "dialects/expr/ops.h"
#include "dialects/expr/scalar.h"
#include "dialects/expr/transforms/legalize.h"
#include "kernels/fused/fused_kernel.h"
#include "kernels/llvm/jit/formula_emitter.h"
#include "kernels/llvm/jit/loops.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

/// Vectors that are added in a row.
constexpr int64_t kVectorsInBlock = 512;

/// gain * exp(x), with no subnormal on the way. Only a small power takes the gain in its exponent, which rounds.
void build_power(Block& formula) {
  constexpr double kSmall = -60, kUnderflow = -104;
  Builder b(formula);
  const auto argument = [&] { return expr::Scalar(b, formula.add_argument(Type::scalar(DType::F32))); };
  const expr::Scalar x = argument(), gain = argument(), log_of_gain = argument(), is_small = x < kSmall;
  const expr::Scalar power = exp(select(is_small, max(x, kUnderflow) + log_of_gain, x));
  b.create(expr::kYieldOp, {select(x < kUnderflow, 0, select(is_small, power, power * gain)).value()});
  expr::legalize(formula);
}

}  // namespace

llvm::Function* generate_softmax(llvm::Module& module) {
  const auto context = fused::loop_context();
  Program power(*context);
  build_power(power.body());

  llvm::IRBuilder<> b(module.getContext());
  llvm::Function* function =
      start_function(b, module, b.getFloatTy(),
                     {b.getPtrTy(), b.getPtrTy(), b.getInt64Ty(), b.getFloatTy(), b.getFloatTy(), b.getFloatTy()});
  allow_fused_multiply_adds(b);
  const unsigned lanes = float_lanes();
  FormulaEmitter emitter(b, lanes);
  llvm::Type* vector = emitter.type(DType::F32);
  llvm::Value *row = function->getArg(0), *bias = function->getArg(1), *count = function->getArg(2);
  llvm::Value *scale = b.CreateVectorSplat(lanes, function->getArg(3)), *whole = b.CreateAnd(count, -int64_t{lanes});
  llvm::Value *gain = b.CreateVectorSplat(lanes, function->getArg(4)),
              *log_of_gain = b.CreateVectorSplat(lanes, function->getArg(5));
  const auto at = [&](llvm::Value* base, llvm::Value* index) { return b.CreateGEP(b.getFloatTy(), base, index); };

  using Pair = std::function<llvm::Value*(llvm::Value*, llvm::Value*)>;
  // Stores `next(index, mask)` over the row, and combines all that it stored.
  const auto sweep = [&](llvm::Value* neutral, const Pair& next, const Pair& combine) {
    const auto step = [&](llvm::Value* index, llvm::Value* mask, llvm::Value* so_far) {
      llvm::Value* x = next(index, mask);
      emit_store(b, x, at(row, index), mask);
      return Carried{combine(so_far, mask ? b.CreateSelect(mask, x, neutral) : x)};
    };
    const int64_t span = kVectorsInBlock * lanes;
    const auto block = [&](llvm::Value* first, const Carried& total) {
      llvm::Value* end = b.CreateBinaryIntrinsic(llvm::Intrinsic::smin, b.CreateAdd(first, b.getInt64(span)), whole);
      const auto trip = [&](llvm::Value* index, const Carried& so_far) { return step(index, nullptr, so_far[0]); };
      return Carried{combine(total[0], emit_for(b, first, end, lanes, {neutral}, trip)[0])};
    };
    llvm::Value* most = emit_for(b, b.getInt64(0), whole, span, {neutral}, block)[0];
    llvm::Value* all = emit_if(
        b, b.CreateICmpEQ(whole, count), [&] { return Carried{most}; },
        [&] { return step(whole, first_lanes(b, lanes, b.CreateSub(count, whole)), most); })[0];
    for (unsigned distance = lanes / 2; distance > 0; distance /= 2) {
      std::vector<int> partners(lanes);
      for (unsigned lane = 0; lane < lanes; ++lane) partners[lane] = static_cast<int>(lane ^ distance);
      all = combine(all, b.CreateShuffleVector(all, partners));
    }
    return all;
  };

  // A NaN is passed over here, and spoils the sum.
  llvm::Value* highest = sweep(
      llvm::ConstantFP::getInfinity(vector, true),
      [&](llvm::Value* index, llvm::Value* mask) {
        return b.CreateFAdd(b.CreateFMul(emit_load(b, vector, at(row, index), mask), scale),
                            emit_load(b, vector, at(bias, index), mask));
      },
      [&](llvm::Value* so_far, llvm::Value* x) { return b.CreateSelect(b.CreateFCmpOGT(x, so_far), x, so_far); });
  llvm::Value* sum = sweep(
      llvm::Constant::getNullValue(vector),
      [&](llvm::Value* index, llvm::Value* mask) {
        return emitter.emit(power.body(),
                            {b.CreateFSub(emit_load(b, vector, at(row, index), mask), highest), gain, log_of_gain});
      },
      [&](llvm::Value* so_far, llvm::Value* x) { return b.CreateFAdd(so_far, x); });
  llvm::Value* share = b.CreateFDiv(gain, sum);
  sweep(
      sum,
      [&](llvm::Value* index, llvm::Value* mask) {
        return b.CreateFMul(emit_load(b, vector, at(row, index), mask), share);
      },
      [](llvm::Value* so_far, llvm::Value*) { return so_far; });
  b.CreateRet(b.CreateExtractElement(sum, uint64_t{0}));
  return function;
}

}  // namespace pirogue::jit
