#include "dialects/tensor/ops.h"
#include "kernels/llvm/algorithms.h"
#include "kernels/llvm/gemm/gemm.h"

namespace pirogue::jit {
namespace {

/// With more rows the time is that of the arithmetic, whose units the widening in registers would share.
constexpr int64_t kMaxRowsWidenedInRegisters = 32;

Launch prepare(const std::shared_ptr<const PackedGemm>& gemm, int64_t m) {
  const Partition partition = gemm->partition(m);
  return launch_tasks(partition, gemm->dense_scratch_bytes(partition),
                      [gemm](const Call& call, const Partition::Task& task) {
                        (*gemm)(gemm->dense_block(call.inputs[0], task.rows, call.scratch), task.panels,
                                gemm->result(call, task.rows.begin * gemm->n()), 0, call.scratch);
                      });
}

Kernel compile(const Site& site) {
  const Operation& layer = site.root();
  const PanelLayout layout = panel_layout_of(layer);
  const Tensor panels = pack_weight(*layer.operand(1)->constant(), layout);
  const auto gemm = std::make_shared<PackedGemm>(panels, layout.n, Epilogue(site, layer), false);
  return [=](const Signature& s) {
    const int64_t m = element_count(s.input_shape(0)) / layout.k;
    const bool widens_panels = is_half(panels.dtype()) && m > kMaxRowsWidenedInRegisters;
    Launch launch =
        prepare(widens_panels ? std::make_shared<PackedGemm>(panels, layout.n, gemm->epilogue(), true) : gemm, m);
    launch.weight_bytes = layout.k * layout.n * size_of(panels.dtype());
    return launch;
  };
}

Microkernels microkernels(const Site& site) {
  const PanelLayout layout = panel_layout_of(site.root());
  const Weight& weight = *site.root().operand(1)->constant();
  const DType dtype = weight.has_data() ? pack_weight(weight, layout).dtype() : DType::F32;
  const size_t bytes = round_up(layout.n, layout.nr) * layout.k * size_of(dtype);
  Microkernels all = gemm_microkernels(layout.n, Epilogue(site, site.root()), stream_of(dtype, bytes));
  all.push_back(gemm_microkernel(register_tile_for(layout.n), stream_of(DType::F32, bytes)));
  return all;
}

}  // namespace

PanelLayout panel_layout_of(const Operation& layer) {
  const Shape& shape = layer.operand(1)->constant()->shape();
  const bool is_matmul = layer.is(tensor::kMatmulOp), is_transposed = !is_matmul || layer.attr(kTransposeRightAttr);
  // A convolution reads each weight for many pixels, so its time is not that of reading them.
  return with_nr(
      {.k = shape[is_transposed], .n = shape[!is_transposed], .is_transposed = is_transposed, .narrows = is_matmul});
}

const Algorithm kPackedGemm = {.compile = compile, .microkernels = microkernels, .packed_operands = {1}};

}  // namespace pirogue::jit
