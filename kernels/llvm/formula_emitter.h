#pragma once

#include <llvm/IR/IRBuilder.h>

#include <vector>

#include "pir/operation.h"

namespace pirogue::jit {

/// Emits scalar formulas on vectors of `lanes` elements. A bool is a byte that is 0 or 1.
class FormulaEmitter {
 public:
  FormulaEmitter(llvm::IRBuilder<>& builder, unsigned lanes) : b_(builder), lanes_(lanes) {}

  llvm::Type* element_type(DType dtype) const;
  llvm::VectorType* vector_type(DType dtype) const;

  /// `arguments` may be as memory holds them, where any byte but 0 is true.
  llvm::Value* emit(const Block& formula, const std::vector<llvm::Value*>& arguments);

 private:
  using Operands = std::vector<llvm::Value*>;

  llvm::Value* emit_op(const Operation& op, const Operands& x);
  llvm::Value* emit_constant(const Tensor& value);
  llvm::Value* emit_cast(llvm::Value* x, DType from, DType to);
  llvm::Value* emit_on_floats(std::string_view name, const Operands& x);
  llvm::Value* emit_on_integers(std::string_view name, const Operands& x, bool is_signed);
  llvm::Value* emit_division(bool wants_remainder, llvm::Value* a, llvm::Value* b, bool is_signed);
  llvm::Value* call_libm(std::string_view name, const Operands& x);
  llvm::Value* as_bool(llvm::Value* bits) { return b_.CreateZExt(bits, vector_type(DType::Bool)); }

  llvm::IRBuilder<>& b_;
  unsigned lanes_;
};

}  // namespace pirogue::jit
