#pragma once

#include "kernels/fused/fused_kernel.h"

namespace pirogue::jit {

KernelDef fusion_kernel();
KernelDef unranked_reduction_kernel(OpName op);

/// Equal loops share their code.
LoopFunction compile_loops(Program& loops);

/// The code of each fusion of a program, as LLVM's IR and as assembly.
std::string emit_llvm(const Program& program);
std::string emit_assembly(const Program& program);

}  // namespace pirogue::jit
