// The back end, without oneDNN. That takes as long to load as a small model, so it is loaded when an op first asks for
// one of its kernels.

#include "dialects/tensor/ops.h"
#include "dialects/tensor/window.h"
#include "kernels/plugin.h"
#include "support/shared_library.h"

namespace pirogue::onednn {
namespace {

const KernelDef& loaded() {
  static const KernelDef any_op = [] {
    const SharedLibrary library(library_at(reinterpret_cast<const void*>(&loaded)).parent_path() /
                                "private/libpirogue_onednn.so");
    KernelDef def;
    library.find<void (*)(KernelDef&)>("pirogue_start_onednn")(def);
    return def;
  }();
  return any_op;
}

/// Not an operand of the epilogue.
bool is_weight(const Operation& op, size_t operand) {
  return operand == 1 && (op.is(tensor::kConvOp) || op.is(tensor::kConvTransposeOp) ||
                          op.is(tensor::kConvInputGradientOp) || op.is(tensor::kMatmulOp));
}

std::vector<KernelDef> kernels() {
  using namespace tensor;
  std::vector<KernelDef> all;
  for (const OpName op :
       {kConvOp, kConvTransposeOp, kConvInputGradientOp, kConvFilterGradientOp, kMatmulOp, kPoolOp, kPoolGradientOp}) {
    all.push_back({.op = op,
                   .dtypes = {DType::F32, DType::BF16, DType::F16},
                   .compile = [](const Site& site) { return loaded().compile(site); },
                   .layouts = {std::string(op == kMatmulOp ? "" : kChannelsLast)},
                   .claim = [](Operation& root) { return loaded().claim(root); },
                   .packs = is_weight});
  }
  return all;
}

}  // namespace
}  // namespace pirogue::onednn

void pirogue_register(pirogue::Context& /*context*/, pirogue::KernelRegistry& registry) {
  registry.add({.name = "onednn", .priority = 20, .kernels = pirogue::onednn::kernels()});
}
