#include "dialects/tensor/ops.h"
#include "dialects/tensor/window.h"
#include "kernels/onednn/epilogue.h"
#include "kernels/onednn/kernels.h"
#include "kernels/onednn/primitive.h"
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

std::vector<Operation*> claim(Operation& root) {
  if (root.is(tensor::kPoolOp) || root.is(tensor::kPoolGradientOp)) return claim_evenly_padded_pool(root);
  const bool is_gradient = root.is(tensor::kConvInputGradientOp) || root.is(tensor::kConvFilterGradientOp);
  return is_gradient ? std::vector{&root} : Epilogue::claim(root);
}

Kernel compile(const Site& site) {
  const Operation& root = site.root();
  if (root.is(tensor::kMatmulOp)) return compile_matmul(site);
  if (root.is(tensor::kConvInputGradientOp)) return compile_input_gradient(site);
  if (root.is(tensor::kConvFilterGradientOp)) return compile_filter_gradient(site);
  return root.is(tensor::kPoolOp) || root.is(tensor::kPoolGradientOp) ? compile_pool(site) : compile_convolution(site);
}

}  // namespace
}  // namespace pirogue::onednn

/// For `loader/`, which calls it once.
extern "C" [[gnu::visibility("default")]] void pirogue_start_onednn(pirogue::KernelDef& any_op) {
  if (pirogue::is_isa_limited()) {
    dnnl::set_max_cpu_isa(pirogue::host_target().isa == pirogue::Isa::Avx2 ? dnnl::cpu_isa::avx2
                                                                           : dnnl::cpu_isa::sse41);
  }
  // Launches hold their own primitives, so oneDNN's cache only lets equal ops and callers share code.
  constexpr int kCachedPrimitives = 256;
  dnnl::set_primitive_cache_capacity(kCachedPrimitives);
  any_op.claim = pirogue::onednn::claim;
  any_op.compile = pirogue::onednn::compile;
}
