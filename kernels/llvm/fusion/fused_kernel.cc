#include "kernels/llvm/fusion/fused_kernel.h"

#include "dialects/expr/transforms/legalize.h"
#include "kernels/fused/cpu_kernel.h"
#include "kernels/fused/cpu_schedule.h"
#include "kernels/fused/precompiled.h"
#include "kernels/llvm/drivers.h"
#include "kernels/llvm/jit/loop_generator.h"
#include "pir/printer.h"
#include "support/digest.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

std::string emit(const Program& program, Language language) {
  return show(language, [&](llvm::Module& module) {
    fused::for_each_loop_kernel(program, expr::Reuse::KeptInBuffer,
                                [&](const std::string& name, const Operation&, expr::LoopKernel& kernel) {
                                  fused::schedule_for_cpu(kernel, vector_bytes());
                                  expr::legalize(kernel.program.body());
                                  set_name(generate_loops(kernel.program.body(), module), name);
                                });
    for (const Microkernel& microkernel : microkernels_of(program)) {
      set_name(microkernel.generate(module), microkernel.name);
    }
  });
}

std::string precompile(const Site& site, const Precompilation& precompilation) {
  return fused::precompile_for_cpu(site, precompilation.likely_sizes, vector_bytes(), [&](Program& loops) {
    std::string key = "loops " + digest_of(print_structure(loops.body()));
    precompilation.add_code(key, [&] {
      expr::legalize(loops.body());
      return portable_object([&](llvm::Module& module) { return generate_loops(loops.body(), module); });
    });
    return key;
  });
}

}  // namespace

LoopFunction compile_loops(Program& loops) {
  expr::legalize(loops.body());
  const auto code = compile(print_structure(loops.body()),
                            [&](llvm::Module& module) { return generate_loops(loops.body(), module); });
  return [code](void* const* buffers, const int64_t* sizes) {
    reinterpret_cast<void (*)(void* const*, const int64_t*)>(code->entry)(buffers, sizes);
  };
}

KernelDef fusion_kernel() {
  return {.op = std::string(kFusion),
          .dtypes = {kAllDTypes.begin(), kAllDTypes.end()},
          .compile = [](const Site& site) { return fused::compile_for_cpu(site, vector_bytes(), compile_loops); },
          .compiles_in_parallel = true,
          .precompile = precompile};
}

KernelDef unranked_reduction_kernel(OpName op) { return fused::for_unranked_reductions(fusion_kernel(), op); }

std::string emit_llvm(const Program& program) { return emit(program, Language::Ir); }
std::string emit_assembly(const Program& program) { return emit(program, Language::Assembly); }

}  // namespace pirogue::jit
