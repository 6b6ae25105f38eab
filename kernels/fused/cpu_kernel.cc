#include "kernels/fused/cpu_kernel.h"

#include "dialects/expr/expr.h"
#include "kernels/fused/cpu_schedule.h"
#include "pir/printer.h"
#include "pir/walk.h"
#include "support/shared_by_key.h"

namespace pirogue::fused {
namespace {

std::shared_ptr<const CpuCode> shared_code(expr::LoopKernel& kernel, int64_t vector_bytes, LoopCompiler compile) {
  static SharedByKey<CpuCode> alive;
  const std::string key = fmt::format("{} {} {} {} {}", reinterpret_cast<void*>(compile), vector_bytes,
                                      kernel.nest.size(), kernel.sizes.size(), print_structure(kernel.program.body()));
  return alive.find_or(key, [&] {
    CpuSchedule schedule = schedule_for_cpu(kernel, vector_bytes);
    return std::make_shared<CpuCode>(CpuCode{std::move(schedule), compile(kernel.program)});
  });
}

}  // namespace

CpuLoops lower_for_cpu(const expr::Fusion& fusion, const expr::SpecializationOf& specialization_of,
                       const std::function<std::shared_ptr<const CpuCode>(expr::LoopKernel&)>& compile) {
  const auto context = loop_context();
  expr::LoopKernel kernel = expr::to_loops(fusion, specialization_of, *context);
  CpuLoops loops = {kernel.tensors, kernel.checks, kernel.sizes, fusion.ops.back()->result()};
  for (const Operation* op : fusion.ops) {
    if (op->has(Trait::Reduces) && expr::ones_of(specialization_of(op->operand(0))) == fusion.domain) {
      loops.largest = op->operand(0);
    }
  }
  walk(kernel.program.body(), [&](const Operation& op) {
    constexpr int64_t kAccessWork = 4, kFunctionWork = 16;
    const expr::Meaning* meaning = expr::meaning_of(op);
    if (op.parent()) {
      loops.work += op.has(Trait::Effect) ? kAccessWork : meaning && meaning->is_in_libm ? kFunctionWork : 1;
    }
  });
  loops.code = compile(kernel);
  return loops;
}

Kernel compile_for_cpu(const Site& site, int64_t vector_bytes, LoopCompiler compile) {
  return compile_fusion(site, [=](const expr::Fusion& fusion, const expr::SpecializationOf& specialization_of) {
    return piece_of(lower_for_cpu(fusion, specialization_of, [&](expr::LoopKernel& kernel) {
      return shared_code(kernel, vector_bytes, compile);
    }));
  });
}

}  // namespace pirogue::fused
