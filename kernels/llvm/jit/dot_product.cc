#include "kernels/llvm/jit/dot_product.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include "dialects/expr/expr.h"
#include "dialects/expr/ops.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

namespace id = llvm::Intrinsic;

/// The same register as elements of so many bits.
llvm::Value* as(llvm::IRBuilder<>& b, unsigned bits, llvm::Value* vector) {
  const unsigned count = vector->getType()->getPrimitiveSizeInBits().getFixedValue() / bits;
  return b.CreateBitCast(vector, llvm::FixedVectorType::get(b.getIntNTy(bits), count));
}

llvm::Value* emit_on_x86(llvm::IRBuilder<>& b, const Operation& op, llvm::Value* sum, llvm::Value* x, llvm::Value* y) {
  const auto call = [&](id::ID wide, id::ID narrow, llvm::ArrayRef<llvm::Value*> operands) {
    return b.CreateIntrinsic(cpu_isa() == Isa::Avx512 ? wide : narrow, {}, operands);
  };
  if (cpu_target().has_dot_product && !op.attr(kPartialAttr)) {
    return call(id::x86_avx512_vpdpbusd_512, id::x86_avx512_vpdpbusd_256, {sum, x, y});
  }
  const auto add_pairs = [&](llvm::Value* total, llvm::Value* left, llvm::Value* right) {
    return b.CreateAdd(total, call(id::x86_avx512_pmaddw_d_512, id::x86_avx2_pmadd_wd, {left, right}));
  };
  if (op.attr(kPairsFitAttr)) {
    llvm::Value* pairs = call(id::x86_avx512_pmaddubs_w_512, id::x86_avx2_pmadd_ub_sw, {as(b, 8, x), as(b, 8, y)});
    if (op.attr(kPartialAttr)) return b.CreateBitCast(b.CreateAdd(as(b, 16, sum), pairs), sum->getType());
    return add_pairs(sum, pairs, llvm::ConstantInt::get(pairs->getType(), 1));
  }
  // `vpmaddubsw` would saturate, so the even and the odd bytes are widened first.
  x = as(b, 16, x);
  y = as(b, 16, y);
  llvm::Value* even = add_pairs(sum, b.CreateAnd(x, 0xff), b.CreateAShr(b.CreateShl(y, 8), 8));
  return add_pairs(even, b.CreateLShr(x, 8), b.CreateAShr(y, 8));
}

llvm::Value* emit_on_arm(llvm::IRBuilder<>& b, const Operation& op, llvm::Value* sum, llvm::Value* x, llvm::Value* y) {
  if (cpu_target().has_dot_product) {
    return b.CreateIntrinsic(sum->getType(), id::aarch64_neon_sdot, {sum, as(b, 8, x), as(b, 8, y)});
  }
  llvm::Type* shorts = llvm::FixedVectorType::get(b.getInt16Ty(), 8);
  const auto products_from = [&](unsigned first) {
    const auto half = [&](llvm::Value* words) {
      return b.CreateShuffleVector(as(b, 8, words), llvm::createSequentialMask(first, 8, 0));
    };
    return b.CreateIntrinsic(shorts, id::aarch64_neon_smull, {half(x), half(y)});
  };
  const auto add_pairs = [&](llvm::Value* low, llvm::Value* high) {
    return b.CreateIntrinsic(low->getType(), id::aarch64_neon_addp, {low, high});
  };
  const auto widen_pairs = [&](llvm::Value* terms) {
    return b.CreateIntrinsic(sum->getType(), id::aarch64_neon_saddlp, {terms});
  };
  llvm::Value *low = products_from(0), *high = products_from(8);
  if (op.attr(kPairsFitAttr)) return b.CreateAdd(sum, widen_pairs(add_pairs(low, high)));
  low = widen_pairs(low);
  return b.CreateAdd(sum, add_pairs(low, widen_pairs(high)));
}

}  // namespace

llvm::Value* emit_dot(llvm::IRBuilder<>& b, const Operation& op, llvm::Value* sum, llvm::Value* x, llvm::Value* y) {
  const bool is_signed = op.attr(kDtypeAttr) == DType::I8;
  const int64_t lanes = expr::lanes_of(op.result());
  if (lanes != float_lanes() || (is_signed && op.attr(kPartialAttr)) ||
      cpu_target().byte_dot != (is_signed ? ByteDot::SignedBySigned : ByteDot::UnsignedBySigned)) {
    fail("the llvm back end has no such dot product of {} lanes of {} for {}", lanes, op.attr(kDtypeAttr),
         cpu_target().name);
  }
  return cpu_target().architecture == Architecture::Aarch64 ? emit_on_arm(b, op, sum, x, y)
                                                            : emit_on_x86(b, op, sum, x, y);
}

}  // namespace pirogue::jit
