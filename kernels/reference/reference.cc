#include "kernels/reference/reference.h"

#include "kernels/reference/kernels.h"

namespace pirogue::reference {

Backend backend() {
  Backend backend{.name = "reference"};
  for (const auto family :
       {movement_kernels, indexing_kernels, reduction_kernels, ordering_kernels, matmul_kernels, linear_algebra_kernels,
        detection_kernels, recurrent_kernels, sampling_kernels, random_kernels, box_pool_kernels, window_kernels}) {
    for (KernelDef& def : family()) backend.kernels.push_back(std::move(def));
  }
  return backend;
}

void add_formula_kernels(const Context& context, KernelRegistry& registry) {
  for (const auto& [name, def] : context.ops()) {
    if (!def.formula) continue;
    KernelDef kernel = {name, {}, compile_formula};
    for (const DType dtype : kAllDTypes) {
      if (!registry.find({name, registry.fallback(), dtype})) kernel.dtypes.push_back(dtype);
    }
    registry.add(registry.fallback(), kernel);
  }
}

}  // namespace pirogue::reference
