#include "kernels/llvm/depthwise_kernel.h"
#include "kernels/llvm/map_kernel.h"
#include "kernels/plugin.h"

void pirogue_register(pirogue::Context& /*context*/, pirogue::KernelRegistry& registry) {
  registry.add(
      {.name = "llvm", .priority = 10, .kernels = {pirogue::jit::map_kernel(), pirogue::jit::depthwise_kernel()}});
}
