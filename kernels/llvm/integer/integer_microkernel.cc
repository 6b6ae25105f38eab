#include "kernels/llvm/integer/integer_microkernel.h"

#include "kernels/llvm/gemm/gemm_builder.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

class IntegerGemmBuilder : public GemmBuilder {
 public:
  IntegerGemmBuilder(KernelBuilder& b, const IntegerGemmConfig& config)
      : GemmBuilder(b, config.tile, DType::I32, {DType::I32, config.is_from_memory}), config_(config) {}

 private:
  Scalar column_term(ColumnTerm term, int64_t vector) const {
    return b_.load_vector(column_terms_, term * nr_ + vector * b_.lanes());
  }
  Scalar row_term(RowTerm term, Scalar row) const {
    return b_.splat(b_.load(row_terms_, row * int{kRowTerms} + int{term}));
  }

  Scalars initial_sums(Scalar first, int64_t mr) const {
    Scalars sums;
    for (int64_t i = 0; i < mr * tile_.vectors; ++i) {
      const int64_t vector = i % tile_.vectors, row_in_tile = i / tile_.vectors;
      const Scalar row = first + row_in_tile;
      Scalar sum = column_term(kOffset, vector);
      if (config_.has_row_zeros) sum = sum - row_term(kRowZero, row) * column_term(kColumnSum, vector);
      if (config_.has_column_zeros) sum = sum - row_term(kRowSum, row) * column_term(kColumnZero, vector);
      sums.push_back(sum);
    }
    return sums;
  }

  void multiply(Scalar first, int64_t mr, Scalar c_at) override {
    const Scalars start = with_panel_start(initial_sums(first, mr), first, mr), rows = row_offsets(first, mr);
    const Scalars sums = fold_over_k(start, [&](Scalar k, Scalars& state) {
      const Scalars weights = next_panel_row(state, mr);
      auto accumulator = state.begin();
      for (const Scalar& row : rows) {
        const Scalar levels = b_.splat(b_.load(a_, row + k));
        for (const Scalar& weight : weights) {
          *accumulator = b_.dot(*accumulator, levels, weight, config_.pairs_fit);
          ++accumulator;
        }
      }
    });
    // An i32 result has no epilogue, and passes through as bits.
    for_each_of_c(c_at, mr, [&](int64_t i, Scalar at) {
      b_.store_vector(c_, at, config_.gives_integers ? sums[i].bitcast(DType::F32) : sums[i]);
    });
  }

  IntegerGemmConfig config_;
};

}  // namespace

RegisterTile integer_tile_for(int64_t n, int64_t registers_per_vector) {
  const CpuTarget& target = cpu_target();
  RegisterTile tile = register_tile_for(n);
  if (target.has_dot_product && registers_per_vector == 1) return tile;
  // Without VNNI, the bytes of A and B are widened, and a product has a register of its own.
  constexpr int64_t kSpare = 4;
  if (target.vector_registers < 32) tile.vectors = std::min<int64_t>(tile.vectors, 2);
  tile.mr = std::min(tile.mr, (target.vector_registers - kSpare - 2 * tile.vectors) / tile.vectors / 2 * 2);
  return tile;
}

Microkernel integer_microkernel(const IntegerGemmConfig& config) {
  return {.name = fmt::format("integer_gemm_{}x{}", config.tile.mr, config.tile.vectors * float_lanes()),
          .key = fmt::format("{} {} {} {} {}", config.has_row_zeros, config.has_column_zeros, config.pairs_fit,
                             config.is_from_memory, config.gives_integers),
          .build = [=](KernelBuilder& b) { IntegerGemmBuilder(b, config).build(); }};
}

}  // namespace pirogue::jit
