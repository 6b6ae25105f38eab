#include "dialects/tensor/ops.h"
#include "dialects/tensor/window.h"
#include "kernels/onednn/epilogue.h"
#include "kernels/onednn/kernels.h"
#include "kernels/onednn/primitive.h"
#include "kernels/plugin.h"
#include "support/target.h"

namespace pirogue::onednn {
namespace {

// A mean that counts padding: oneDNN counts the real end padding, where `tensor.pool` assumes it equals the start's.
std::vector<Operation*> claim_evenly_padded_pool(Operation& root) {
  const Ints& pads = root.attr(kPadsAttr);
  bool is_even = !root.attr(kSamePaddingAttr);
  for (size_t i = 0; i + 1 < pads.size(); i += 2) is_even = is_even && pads[i] == pads[i + 1];
  return is_even || !root.attr(kCountPadsAttr) ? claim_pool(root) : std::vector<Operation*>{};
}

/// Not an operand of the epilogue.
bool is_weight(const Operation& op, size_t operand) {
  return operand == 1 && (op.is(tensor::kConvOp) || op.is(tensor::kConvTransposeOp) ||
                          op.is(tensor::kConvInputGradientOp) || op.is(tensor::kMatmulOp));
}

std::vector<KernelDef> kernels() {
  const std::vector floats = {DType::F32, DType::BF16, DType::F16};
  const Strings nhwc = {std::string(tensor::kChannelsLast)};
  return {{.op = tensor::kConvOp,
           .dtypes = floats,
           .compile = compile_convolution,
           .layouts = nhwc,
           .claim = Epilogue::claim,
           .packs = is_weight},
          {.op = tensor::kConvTransposeOp,
           .dtypes = floats,
           .compile = compile_convolution,
           .layouts = nhwc,
           .claim = Epilogue::claim,
           .packs = is_weight},
          {.op = tensor::kConvInputGradientOp,
           .dtypes = floats,
           .compile = compile_input_gradient,
           .layouts = nhwc,
           .packs = is_weight},
          {.op = tensor::kConvFilterGradientOp, .dtypes = floats, .compile = compile_filter_gradient, .layouts = nhwc},
          {.op = tensor::kMatmulOp,
           .dtypes = floats,
           .compile = compile_matmul,
           .claim = Epilogue::claim,
           .packs = is_weight},
          {.op = tensor::kPoolOp,
           .dtypes = floats,
           .compile = compile_pool,
           .layouts = nhwc,
           .claim = claim_evenly_padded_pool},
          {.op = tensor::kPoolGradientOp,
           .dtypes = floats,
           .compile = compile_pool,
           .layouts = nhwc,
           .claim = claim_evenly_padded_pool}};
}

}  // namespace
}  // namespace pirogue::onednn

void pirogue_register(pirogue::Context& /*context*/, pirogue::KernelRegistry& registry) {
  if (pirogue::is_isa_limited()) {
    dnnl::set_max_cpu_isa(pirogue::cpu_isa() == pirogue::Isa::Avx2 ? dnnl::cpu_isa::avx2 : dnnl::cpu_isa::sse41);
  }
  // Launches hold their own primitives, so oneDNN's cache only lets equal ops and callers share code.
  constexpr int kCachedPrimitives = 256;
  dnnl::set_primitive_cache_capacity(kCachedPrimitives);
  registry.add({.name = "onednn", .priority = 20, .kernels = pirogue::onednn::kernels()});
}
