#pragma once

#include <llvm/IR/IRBuilder.h>

#include <vector>

#include "pir/operation.h"

namespace pirogue::jit {

/// Emits legalised `expr` arithmetic on vectors of `lanes` elements, or with no lanes on scalars. A bool is a byte
/// that is 0 or 1, and a half type is its bits.
class FormulaEmitter {
 public:
  using Operands = std::vector<llvm::Value*>;

  FormulaEmitter(llvm::IRBuilder<>& builder, unsigned lanes) : b_(builder), lanes_(lanes) {}

  llvm::Type* element_type(DType dtype) const;
  llvm::Type* type(DType dtype) const;

  /// In memory, any byte but 0 is true.
  llvm::Value* from_memory(llvm::Value* x, DType dtype);
  /// A bool as i1.
  llvm::Value* as_condition(llvm::Value* x);
  /// A formula on scalars, for every lane. `arguments` may be as memory holds them.
  llvm::Value* emit(const Block& formula, const Operands& arguments);
  llvm::Value* emit_op(const Operation& op, const Operands& x);
  llvm::Value* emit_cast(llvm::Value* x, DType from, DType to);

 private:
  llvm::Value* emit_constant(const Tensor& value);
  llvm::Value* emit_half_cast(llvm::Value* x, DType from, DType to);
  llvm::Value* emit_arithmetic(std::string_view name, const Operands& x, DType dtype);
  llvm::Value* emit_on_floats(std::string_view name, const Operands& x);
  llvm::Value* emit_on_integers(std::string_view name, const Operands& x, bool is_signed);
  llvm::Value* emit_division(bool wants_remainder, llvm::Value* a, llvm::Value* b, bool is_signed);
  llvm::Value* emit_reduction(const Operation& op, llvm::Value* x);
  llvm::Value* emit_call(const std::string& callee, const Operands& x);
  llvm::Value* as_bool(llvm::Value* bits) { return b_.CreateZExt(bits, bits->getType()->getWithNewBitWidth(8)); }

  llvm::IRBuilder<>& b_;
  unsigned lanes_;
};

}  // namespace pirogue::jit
