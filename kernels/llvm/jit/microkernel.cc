#include "kernels/llvm/jit/microkernel.h"

#include "kernels/fused/fused_kernel.h"
#include "kernels/llvm/jit/kernel_builder.h"
#include "kernels/llvm/jit/loop_generator.h"

namespace pirogue::jit {

void Microkernel::build_into(Program& program) const {
  KernelBuilder builder(program);
  build(builder);
  builder.builder().create(expr::kYieldOp, {});
  if (optimize) optimize(program.body());
}

llvm::Function* Microkernel::generate(llvm::Module& module) const {
  const auto context = fused::loop_context();
  Program program(*context);
  build_into(program);
  return generate_microkernel(program.body(), module);
}

CompiledMicrokernel::CompiledMicrokernel(const Microkernel& microkernel)
    : code_(compile(microkernel.full_key(), [&](llvm::Module& module) { return microkernel.generate(module); })) {}

}  // namespace pirogue::jit
