// A GEMM by weights that are quantised in blocks.

#include <bit>

#include "dialects/tensor/quantization.h"
#include "kernels/llvm/algorithms.h"
#include "kernels/llvm/gemm/gemm.h"
#include "kernels/llvm/integer/block_microkernels.h"
#include "kernels/llvm/integer/integer_microkernel.h"
#include "support/halves.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

constexpr int64_t kWord = 4;
/// With more rows of f32, each panel is dequantised once and not by each tile.
constexpr int64_t kMaxRowsWidenedInRegisters = 12;
constexpr int64_t kWorkPerActivation = 8;

BlockConfig config_of(const Operation& layer) {
  const tensor::BlockShape shape = tensor::block_shape(layer);
  const bool needs_unpacking = shape.bits == 4 || !layer.attr(kInt8ActivationsAttr);
  return {.tile = integer_tile_for(shape.n, needs_unpacking ? 2 : 1),
          .bits = shape.bits,
          .block_size = shape.block_size,
          .has_zeros = layer.operands().size() > 3,
          .is_from_memory = stream_of(DType::I32, layer.operand(1)->constant()->byte_size()).is_from_memory};
}

Tensor pack_column_terms(const Operation& layer, const BlockConfig& config) {
  const Weight& scales = *layer.operand(2)->constant();
  const PanelLayout layout = {.k = scales.shape()[1] * config.terms_per_block(),
                              .n = scales.shape()[0],
                              .is_transposed = true,
                              .nr = config.tile.vectors * float_lanes()};
  if (!config.has_zeros) return pack_weight(scales, layout);
  const Tensor factors = scales.load(), zeros = layer.operand(3)->constant()->load(),
               both(DType::F32, {layout.n, layout.k});
  for (int64_t i = 0; i < factors.size(); ++i) {
    floats_of(both)[2 * i] = floats_of(factors)[i];
    floats_of(both)[2 * i + 1] = std::bit_cast<float>(std::to_integer<int32_t>(zeros.data()[i]));
  }
  return pack(both, layout);
}

class BlockGemm {
 public:
  explicit BlockGemm(const Site& site)
      : config_(config_of(site.root())),
        shape_(tensor::block_shape(site.root())),
        is_int8_(site.root().attr(kInt8ActivationsAttr)),
        epilogue_(site, site.root()),
        gemm_(shape_.n, config_.tile, epilogue_, block_gemm_microkernel(config_, is_int8_)),
        panels_(pack_words(*site.root().operand(1)->constant(),
                           {.k = words(), .n = shape_.n, .is_transposed = true, .nr = gemm_.nr()})),
        column_terms_(pack_column_terms(site.root(), config_)) {}

  Launch prepare(int64_t m, int64_t k) const {
    Launch launch = is_int8_ ? with_int8(m) : m > kMaxRowsWidenedInRegisters ? with_widened_panels(m) : with_floats(m);
    launch.weight_bytes = panels_.byte_size() + column_terms_.byte_size();
    return k == padded_k() ? launch : with_whole_blocks(std::move(launch), m, k);
  }

 private:
  int64_t padded_k() const { return shape_.blocks * shape_.block_size; }
  int64_t words() const { return shape_.blocks * config_.words_per_block(); }

  Panels panels_from(int64_t first) const {
    const int64_t terms_bytes = shape_.blocks * config_.terms_per_block() * gemm_.nr() * kWord;
    return {.data = panels_.data() + first * words() * gemm_.nr() * kWord,
            .rows = words(),
            .column_terms = column_terms_.data() + first * terms_bytes,
            .terms_bytes = terms_bytes};
  }

  ABlock rows_of(const void* a, Range rows, int64_t lda) const {
    return {.data = static_cast<const std::byte*>(a) + rows.begin * lda * kWord,
            .m = rows.size(),
            .segment_size = lda / shape_.blocks,
            .lda = lda,
            .segment_count = shape_.blocks};
  }

  Launch with_int8(int64_t m) const {
    const int64_t lda = padded_k() / kWord, row_terms_bytes = shape_.blocks * kBlockTerms * kWord;
    const auto run = [=, this, partition = gemm_.partition(m, lda),
                      quantize = CompiledMicrokernel(quantize_microkernel(config_))](const Call& call) {
      auto *levels = static_cast<std::byte*>(call.scratch), *terms = levels + m * padded_k();
      parallel_for(m, grain_for(padded_k() * kWorkPerActivation), [&](int64_t begin, int64_t end) {
        quantize(QuantizeBuffers{static_cast<const float*>(call.inputs[0]) + begin * padded_k(),
                                 levels + begin * padded_k(), terms + begin * row_terms_bytes},
                 BlockSizes{(end - begin) * shape_.blocks});
      });
      partition.for_each([&](int64_t /*worker*/, const Partition::Task& task) {
        ABlock a = rows_of(levels, task.rows, lda);
        a.row_terms = terms + task.rows.begin * row_terms_bytes;
        gemm_.multiply(a, panels_from(task.panels.begin), task.panels, gemm_.result(call, task.rows.begin * shape_.n),
                       shape_.n);
      });
    };
    return {.run = run, .scratch_bytes = static_cast<size_t>(m * (padded_k() + row_terms_bytes))};
  }

  Launch with_floats(int64_t m) const {
    return launch_tasks(gemm_.partition(m, padded_k()), 0, [this](const Call& call, const Partition::Task& task) {
      gemm_.multiply(rows_of(call.inputs[0], task.rows, padded_k()), panels_from(task.panels.begin), task.panels,
                     gemm_.result(call, task.rows.begin * shape_.n), shape_.n);
    });
  }

  Launch with_widened_panels(int64_t m) const {
    const Gemm gemm(shape_.n, register_tile_for(gemm_.nr()), epilogue_,
                    PanelStream{DType::F32, config_.is_from_memory});
    const CompiledMicrokernel dequantize(dequantize_panel_microkernel(config_));
    return launch_tasks(
        gemm.partition(m, padded_k()), padded_k() * gemm.nr() * sizeof(float),
        [=, this](const Call& call, const Partition::Task& task) {
          Panels b = panels_from(task.panels.begin);
          b.widen = [&](const std::byte* panel, const std::byte* terms) {
            dequantize(DequantizeBuffers{panel, terms, static_cast<float*>(call.scratch)}, BlockSizes{shape_.blocks});
            return static_cast<const float*>(call.scratch);
          };
          const ABlock a = {.data = static_cast<const float*>(call.inputs[0]) + task.rows.begin * padded_k(),
                            .m = task.rows.size(),
                            .segment_size = padded_k(),
                            .lda = padded_k()};
          gemm.multiply(a, b, task.panels, gemm.result(call, task.rows.begin * shape_.n), shape_.n);
        });
  }

  /// Copies A, with zeros after each row.
  Launch with_whole_blocks(Launch launch, int64_t m, int64_t k) const {
    const size_t offset = whole_cache_lines(launch.scratch_bytes);
    launch.scratch_bytes = offset + m * padded_k() * sizeof(float);
    launch.run = [=, run = launch.run, padded = padded_k()](const Call& call) {
      auto* copy = reinterpret_cast<float*>(static_cast<std::byte*>(call.scratch) + offset);
      for (int64_t row = 0; row < m; ++row) {
        std::fill_n(std::copy_n(static_cast<const float*>(call.inputs[0]) + row * k, k, copy + row * padded),
                    padded - k, 0);
      }
      std::vector inputs(call.inputs.begin(), call.inputs.end());
      inputs[0] = copy;
      run({inputs, call.outputs, call.scratch});
    };
    return launch;
  }

  BlockConfig config_;
  tensor::BlockShape shape_;
  bool is_int8_;
  Epilogue epilogue_;
  Gemm gemm_;
  Tensor panels_, column_terms_;
};

Kernel compile(const Site& site) {
  return [gemm = std::make_shared<BlockGemm>(site)](const Signature& s) {
    const Shape shape = s.input_shape(0);
    return gemm->prepare(element_count(shape) / shape.back(), shape.back());
  };
}

Microkernels microkernels(const Site& site) {
  const BlockConfig config = config_of(site.root());
  const bool is_int8 = site.root().attr(kInt8ActivationsAttr);
  const Epilogue epilogue(site, site.root());
  Microkernels own = {block_gemm_microkernel(config, is_int8), epilogue_microkernel(epilogue),
                      is_int8 ? quantize_microkernel(config) : dequantize_panel_microkernel(config)};
  if (is_int8) return own;
  return own + gemm_microkernels(config.tile.vectors * float_lanes(), epilogue, {DType::F32, config.is_from_memory});
}

}  // namespace

const Algorithm kBlockGemm = {.compile = compile, .microkernels = microkernels, .packed_operands = {1, 2, 3}};

}  // namespace pirogue::jit
