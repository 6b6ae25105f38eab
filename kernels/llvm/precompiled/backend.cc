#include "kernels/llvm/precompiled/backend.h"

#include "kernels/declined.h"
#include "kernels/fused/fused_kernel.h"
#include "kernels/fused/precompiled.h"
#include "kernels/llvm/drivers.h"
#include "support/machine_code.h"

namespace pirogue::jit {

CompiledMicrokernel::CompiledMicrokernel(const Microkernel& microkernel)
    : code_(std::make_shared<Code>(Code{MachineCode::current().find(microkernel.full_key())})) {
  if (!code_->entry) throw Declined(fmt::format("there is no code for the microkernel {}", microkernel.name));
}

Backend precompiled_backend() {
  const KernelDef fusion = {
      .op = std::string(kFusion), .dtypes = {kAllDTypes.begin(), kAllDTypes.end()}, .compile = fused::link_for_cpu};
  std::vector<KernelDef> kernels = driver_kernels();
  kernels.insert(kernels.end(), {fusion, fused::for_unranked_reductions(fusion, tensor::kReduceOp),
                                 fused::for_unranked_reductions(fusion, tensor::kArgReduceOp)});
  // With its weights packed and its code at hand, a kernel is ready sooner than a thread is.
  for (KernelDef& kernel : kernels) kernel.compiles_in_parallel = false;
  return {.name = "llvm", .priority = 1, .kernels = std::move(kernels)};
}

}  // namespace pirogue::jit
