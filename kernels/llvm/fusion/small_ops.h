#pragma once

#include "dialects/attributes.h"
#include "kernels/llvm/fusion/small_tensors.h"

namespace pirogue::jit {

/// One tensor op to emit. Its results have their facts, and the emitter gives them their code.
struct SmallOp {
  SmallTensors& code;
  const Operation& op;
  const std::vector<Held>& operands;
  std::vector<Held>& results;

  llvm::IRBuilder<>& builder() const { return code.builder(); }
  int64_t axis() const { return operands[0].facts.type.axis(op.attr(kAxisAttr)); }
};

using SmallEmitter = void (*)(const SmallOp&);

/// Each is null for an op that is not among its own.
SmallEmitter find_movement_emitter(std::string_view op);
SmallEmitter find_arithmetic_emitter(std::string_view op);

}  // namespace pirogue::jit
