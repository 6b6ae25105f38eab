#pragma once

#include "dialects/expr/scalar.h"
#include "kernels/llvm/gemm/gemm_microkernel.h"

/// The GEMM microkernel for u8 times i8. Each element of A, and of a panel, is a word with four steps of K. With zero
/// points za and zb,
///
///     Σ (a - za) (b - zb) + bias  =  Σ a b  +  bias  -  za Σ b  -  zb Σ (a - za)
namespace pirogue::jit {

/// Each of these has NR words in a panel's column terms. The offset is the bias, less `za Σ b` if za is a constant.
enum ColumnTerm : uint8_t { kOffset, kColumnSum, kColumnZero, kColumnTerms };
/// A row's terms: za, and `Σ (a - za)`.
enum RowTerm : uint8_t { kRowZero, kRowSum, kRowTerms };

struct IntegerGemmConfig {
  RegisterTile tile;
  /// Whether za is known only in a call, and whether any zb is not 0.
  bool has_row_zeros, has_column_zeros;
  /// As `expr.dot` has it.
  bool pairs_fit;
  bool is_from_memory;
  /// C gets the bits of the i32 sums, and not their values.
  bool gives_integers;
};

/// Where both factors of a dot product have a sign, `to_signed_bytes` takes this from each unsigned byte of a word.
inline constexpr int kSignShift = 128;
expr::Scalar to_signed_bytes(expr::Scalar words);

/// The tile for a B of `n` columns, where each vector of it takes so many registers.
RegisterTile integer_tile_for(int64_t n, int64_t registers_per_vector);
Microkernel integer_microkernel(const IntegerGemmConfig& config);

}  // namespace pirogue::jit
