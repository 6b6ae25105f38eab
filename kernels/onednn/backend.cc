#include "dialects/tensor/ops.h"
#include "dialects/tensor/window.h"
#include "kernels/onednn/epilogue.h"
#include "kernels/onednn/kernels.h"
#include "kernels/onednn/primitive.h"
#include "kernels/onednn/recurrent.h"
#include "kernels/plugin.h"
#include "support/target.h"

namespace pirogue::onednn {
namespace {

// oneDNN counts the padding after an axis as it is, and `tensor.pool` as if it were that before.
std::vector<Operation*> claim_evenly_padded_pool(Operation& root) {
  const Ints& pads = root.attr(kPadsAttr);
  bool is_even = !root.attr(kSamePaddingAttr);
  for (size_t i = 0; i + 1 < pads.size(); i += 2) is_even = is_even && pads[i] == pads[i + 1];
  return is_even || !root.attr(kCountPadsAttr) ? claim_pool(root) : std::vector<Operation*>{};
}

}  // namespace
}  // namespace pirogue::onednn

void pirogue_register(pirogue::Context& /*context*/, pirogue::KernelRegistry& registry) {
  using namespace pirogue;
  using namespace pirogue::onednn;
  using pirogue::DType;
  if (pirogue::is_isa_limited()) {
    dnnl::set_max_cpu_isa(pirogue::cpu_isa() == pirogue::Isa::Avx2 ? dnnl::cpu_isa::avx2 : dnnl::cpu_isa::sse41);
  }
  // Launches hold their own primitives, so oneDNN's cache only lets equal layers and callers share code.
  constexpr int kCachedPrimitives = 256;
  dnnl::set_primitive_cache_capacity(kCachedPrimitives);
  const std::vector f32 = {DType::F32}, floats = {DType::F32, DType::BF16, DType::F16};
  const std::vector<std::string> any = {""}, nhwc = {std::string(pirogue::tensor::kChannelsLast)};
  registry.add({.name = "onednn",
                .priority = 20,
                .kernels = {{tensor::kConvOp, floats, compile_convolution, nhwc, Epilogue::claim},
                            {tensor::kConvTransposeOp, floats, compile_convolution, nhwc, Epilogue::claim},
                            {tensor::kConvInputGradientOp, floats, compile_input_gradient, nhwc},
                            {tensor::kConvFilterGradientOp, floats, compile_filter_gradient, nhwc},
                            {tensor::kMatmulOp, floats, compile_matmul, any, Epilogue::claim},
                            {tensor::kPoolOp, floats, compile_pool, nhwc, claim_evenly_padded_pool},
                            {tensor::kPoolGradientOp, floats, compile_pool, nhwc, claim_evenly_padded_pool},
                            {tensor::kRecurrentOp, f32, compile_recurrent, any, claim_recurrent}}});
}
