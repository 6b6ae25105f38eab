#include "kernels/llvm/drivers.h"

#include <set>

#include "dialects/kernel/ops.h"
#include "dialects/tensor/ops.h"
#include "kernels/llvm/op_kernels.h"
#include "kernels/llvm/policy.h"
#include "pir/walk.h"

namespace pirogue::jit {

std::vector<KernelDef> driver_kernels() {
  std::vector<KernelDef> kernels = layer_kernels();
  kernels.insert(kernels.end(),
                 {interpolate_kernel(), sample_kernel(), recurrent_kernel(), top_k_kernel(), suppress_kernel(),
                  nonzero_kernel(), scan_kernel(), scatter_kernel(), adaptive_pool_kernel()});
  return kernels;
}

Microkernels microkernels_of(const Site& site) {
  const std::string& op = site.root().parent()->attr(kOpAttr);
  if (op == tensor::kInterpolateOp) return interpolate_microkernels(site);
  if (op == tensor::kSampleOp) return sample_microkernels(site);
  return op == tensor::kRecurrentOp ? recurrent_microkernels(site) : layer_microkernels(site);
}

Microkernels microkernels_of(const Program& program) {
  Microkernels all;
  std::set<std::string> seen;
  walk(program.body(), [&](const Operation& call) {
    if (!call.is(kernel::kCallOp) || call.attr(kBackendAttr) != "llvm") return;
    for (Microkernel& microkernel : microkernels_of(site_of(call))) {
      if (!seen.insert(microkernel.full_key()).second) continue;
      microkernel.name += fmt::format("_{}", all.size());
      all.push_back(std::move(microkernel));
    }
  });
  return all;
}

}  // namespace pirogue::jit
