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
      if (is_signed_) sum = sum + column_term(kColumnSum, vector) * kSignShift;
      if (config_.has_row_zeros) sum = sum - row_term(kRowZero, row) * column_term(kColumnSum, vector);
      if (config_.has_column_zeros) sum = sum - row_term(kRowSum, row) * column_term(kColumnZero, vector);
      sums.push_back(sum);
    }
    return sums;
  }

  void multiply(Scalar first, int64_t mr, Scalar c_at) override {
    const Scalars start = with_panel_start(initial_sums(first, mr), first, mr), rows = row_offsets(first, mr);
    // A lane may be only the second factor of SDOT.
    const Product of_signed = {
        .add = [&](Scalar sum, Scalar a, Scalar weight) { return b_.dot(sum, weight, a, config_.pairs_fit); },
        .prepare_a = to_signed_bytes};
    const Product of_unsigned = {
        .add = [&](Scalar sum, Scalar a, Scalar weight) { return b_.dot(sum, a, weight, config_.pairs_fit); }};
    const Scalars sums = fold_over_k(rows, start, is_signed_ ? of_signed : of_unsigned);
    // An i32 result has no epilogue, and passes through as bits.
    for_each_of_c(c_at, mr, [&](int64_t i, Scalar at) {
      b_.store_vector(c_, at, config_.gives_integers ? sums[i].bitcast(DType::F32) : sums[i]);
    });
  }

  IntegerGemmConfig config_;
  bool is_signed_ = cpu_target().byte_dot == ByteDot::SignedBySigned;
};

}  // namespace

Scalar to_signed_bytes(Scalar words) { return words ^ static_cast<int32_t>(0x80808080); }

RegisterTile integer_tile_for(int64_t n, int64_t registers_per_vector) {
  const CpuTarget& target = cpu_target();
  RegisterTile tile = register_tile_for(n);
  if (target.has_dot_product && !target.multiplies_by_lane && registers_per_vector == 1) return tile;
  // The bytes of A and B are widened or flipped, and a product may have a register of its own.
  constexpr int64_t kSpare = 4;
  if (target.vector_registers < 32) tile.vectors = std::min<int64_t>(tile.vectors, 2);
  tile.mr = std::min(tile.mr, (target.vector_registers - kSpare - 2 * tile.vectors) / tile.vectors / 2 * 2);
  // Without SDOT, LLVM spills a tile of more rows.
  if (target.multiplies_by_lane && !target.has_dot_product) tile.mr = 4;
  return tile;
}

Microkernel integer_microkernel(const IntegerGemmConfig& config) {
  return {.name = fmt::format("integer_gemm_{}x{}", config.tile.mr, config.tile.vectors * float_lanes()),
          .key = fmt::format("{} {} {} {} {}", config.has_row_zeros, config.has_column_zeros, config.pairs_fit,
                             config.is_from_memory, config.gives_integers),
          .build = [=](KernelBuilder& b) { IntegerGemmBuilder(b, config).build(); }};
}

}  // namespace pirogue::jit
