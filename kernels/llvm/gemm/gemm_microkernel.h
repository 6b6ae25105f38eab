#pragma once

#include "kernels/llvm/jit/microkernel.h"
#include "support/dtype.h"

/// C[M×NR] = A[M×K] · packed B[K×NR], in f32, MR rows at a time.
///
/// A is read through tables of offsets, so that a row may be a window of an image. K is `segment_count` runs of
/// `segment_size` elements, and element `i` of segment `s` of row `r` is `a[a_rows[r] + segments[s] + i]`.
namespace pirogue::jit {

/// The accumulators: MR rows by NR / lanes vectors.
struct RegisterTile {
  int64_t mr, vectors;
};

inline constexpr int64_t kMaxMr = 10, kMaxNr = 64;

/// How B is read.
struct PanelStream {
  /// A half type is widened in registers.
  DType dtype = DType::F32;
  /// It is too large for the cache, so each panel is prefetched while the one before it is multiplied.
  bool is_from_memory = false;
};

struct GemmBuffers {
  const void* a;
  /// As many as fill whole tiles. Those past M are read too.
  const int64_t* a_rows;
  const int64_t* segments;
  const void* b;
  /// The panel after it, which a microkernel that streams prefetches meanwhile.
  const void* next_b;
  /// For a quantised GEMM: what it needs to know of each row of A, and of the panel's columns.
  const void *row_terms, *column_terms;
  /// From the first row that is computed. Whole tiles are stored.
  float* c;
};

struct GemmSizes {
  /// The rows of A to multiply. They begin at a multiple of MR.
  int64_t begin, end;
  int64_t segment_count, segment_size;
  int64_t ldc;
  /// For a GEMM of floats: if not 0, it adds to C.
  int64_t accumulates;
  /// How many bytes of the next panel are prefetched with each row of this one, in each tile.
  int64_t next_b_step;
  int64_t panel_rows;
};

/// The tile that wastes the least on a B of `n` columns; for 0, the default one.
RegisterTile register_tile_for(int64_t n);
Microkernel gemm_microkernel(RegisterTile tile, PanelStream b = {});

}  // namespace pirogue::jit
