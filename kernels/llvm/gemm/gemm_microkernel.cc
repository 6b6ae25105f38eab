#include "kernels/llvm/gemm/gemm_microkernel.h"

#include "kernels/llvm/gemm/gemm_builder.h"
#include "kernels/partition.h"
#include "support/target.h"
#include "support/text.h"

namespace pirogue::jit {
namespace {

class FloatGemmBuilder : public GemmBuilder {
 public:
  FloatGemmBuilder(KernelBuilder& b, RegisterTile tile, PanelStream stream)
      : GemmBuilder(b, tile, DType::F32, stream) {}

 private:
  void multiply(Scalar first, int64_t mr, Scalar c_at) override {
    const Scalars rows = row_offsets(first, mr), zeros(mr * tile_.vectors, b_.vector_of(0));
    const Scalars sums = fold_over_k(rows, with_panel_start(zeros, first, mr),
                                     {.add = [](Scalar sum, Scalar a, Scalar weight) { return fma(a, weight, sum); }});
    const auto store = [&](bool accumulates) {
      for_each_of_c(c_at, mr, [&](int64_t i, Scalar at) {
        b_.store_vector(c_, at, accumulates ? sums[i] + b_.load_vector(c_, at) : sums[i]);
      });
    };
    b_.when(b_.size(&GemmSizes::accumulates) == 0, [&] { store(false); }, [&] { store(true); });
  }
};

struct Choice {
  RegisterTile tile;
  /// The relative time for each column: a narrow tile does more loads for each multiply-add.
  int64_t percent;
};

std::vector<Choice> tile_choices() {
  if (cpu_target().multiplies_by_lane) return {{{6, 4}, 100}, {{6, 3}, 102}, {{8, 2}, 104}, {{8, 1}, 125}};
  if (cpu_target().vector_registers >= 32) return {{{8, 3}, 100}, {{6, 4}, 100}, {{10, 2}, 106}, {{10, 1}, 130}};
  return {{{6, 2}, 100}, {{4, 3}, 101}, {{10, 1}, 150}};
}

}  // namespace

RegisterTile register_tile_for(int64_t n) {
  const auto cost = [&](const Choice& choice) {
    return round_up(n, choice.tile.vectors * float_lanes()) * choice.percent;
  };
  return std::ranges::min(tile_choices(), {}, cost).tile;
}

Microkernel gemm_microkernel(RegisterTile tile, PanelStream b) {
  return {.name = fmt::format("gemm_{}x{}{}", tile.mr, tile.vectors * float_lanes(),
                              is_half(b.dtype) ? fmt::format("_{}", b.dtype) : ""),
          .key = fmt::format("{}", b.is_from_memory),
          .build = [=](KernelBuilder& builder) { FloatGemmBuilder(builder, tile, b).build(); }};
}

}  // namespace pirogue::jit
