#include "dialects/cf/ops.h"
#include "kernels/llvm/conv/pool_kernel.h"
#include "kernels/llvm/fusion/fused_kernel.h"
#include "kernels/llvm/fusion/region_kernel.h"
#include "kernels/llvm/gemm/products.h"
#include "kernels/plugin.h"

void pirogue_register(pirogue::Context& /*context*/, pirogue::KernelRegistry& registry) {
  using namespace pirogue::jit;
  registry.add({.name = "llvm",
                .priority = 30,
                .kernels = {convolution_kernel(), transposed_convolution_kernel(), matmul_kernel(), attention_kernel(),
                            pool_kernel(), fusion_kernel(), unranked_reduction_kernel(),
                            region_kernel(pirogue::cf::kIfOp), region_kernel(pirogue::cf::kWhileOp)},
                .emitters = {{"llvm", emit_llvm}, {"asm", emit_assembly}},
                .compile_loops = compile_loops});
}
