#include "dialects/cf/ops.h"
#include "kernels/fused/fused_kernel.h"
#include "kernels/llvm/drivers.h"
#include "kernels/llvm/fusion/fused_kernel.h"
#include "kernels/llvm/fusion/region_kernel.h"
#include "kernels/llvm/gemm/epilogue.h"
#include "kernels/plugin.h"
#include "pir/printer.h"

namespace pirogue::jit {
namespace {

std::string emit_microkernels(const Program& program) {
  const auto context = fused::loop_context();
  std::string text;
  for (const Microkernel& microkernel : microkernels_of(program)) {
    Program kernel(*context);
    microkernel.build_into(kernel);
    text += fmt::format("// {}\n{}\n", microkernel.name, print(kernel).text);
  }
  return text;
}

std::string precompile_driver(const Site& site, const Precompilation& precompilation) {
  for (const Microkernel& microkernel : microkernels_of(site)) {
    precompilation.add_code(microkernel.full_key(), [&] {
      return portable_object([&](llvm::Module& module) { return microkernel.generate(module); });
    });
  }
  return Epilogue::descriptor_for(site);
}

Backend backend() {
  std::vector<KernelDef> kernels = driver_kernels();
  for (KernelDef& kernel : kernels) kernel.precompile = precompile_driver;
  kernels.insert(kernels.end(), {fusion_kernel(), unranked_reduction_kernel(tensor::kReduceOp),
                                 unranked_reduction_kernel(tensor::kArgReduceOp), region_kernel(cf::kIfOp),
                                 region_kernel(cf::kWhileOp)});
  return {.name = "llvm",
          .priority = 30,
          .kernels = std::move(kernels),
          .emitters = {{"llvm", emit_llvm}, {"asm", emit_assembly}, {"microkernels", emit_microkernels}},
          .compile_loops = compile_loops};
}

}  // namespace
}  // namespace pirogue::jit

void pirogue_register(pirogue::Context& /*context*/, pirogue::KernelRegistry& registry) {
  registry.add(pirogue::jit::backend());
}
