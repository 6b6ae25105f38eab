#include "dialects/tensor/ops.h"
#include "kernels/llvm/algorithms.h"
#include "kernels/llvm/gemm/gemm.h"

namespace pirogue::jit {
namespace {

PanelLayout layout_of(const Operation& layer) {
  const Shape& shape = layer.operand(1)->constant()->shape();
  const bool is_transposed = layer.is(tensor::kConvOp) || layer.attr(kTransposeRightAttr);
  return {.k = shape[is_transposed], .n = shape[!is_transposed], .is_transposed = is_transposed};
}

Launch prepare(const PackedGemm& gemm, int64_t m) {
  const Partition partition = gemm.partition(m);
  return launch_tasks(partition, gemm.dense_scratch_bytes(partition),
                      [&gemm](const Call& call, const Partition::Task& task) {
                        gemm(gemm.dense_block(call.inputs[0], task.rows, call.scratch), task.panels,
                             gemm.result(call, task.rows.begin * gemm.n()));
                      });
}

Kernel compile(const Site& site) {
  const Operation& layer = site.root();
  const auto gemm =
      std::make_shared<PackedGemm>(*layer.operand(1)->constant(), layout_of(layer), Epilogue(site, layer));
  return [gemm](const Signature& s) { return prepare(*gemm, element_count(s.input_shape(0)) / gemm->k()); };
}

Microkernels microkernels(const Site& site) {
  return {gemm_microkernel(register_tile_for(layout_of(site.root()).n), Epilogue(site, site.root()))};
}

}  // namespace

const Algorithm kPackedGemm = {.compile = compile, .microkernels = microkernels, .packs_weights = true};

}  // namespace pirogue::jit
