#pragma once

#include "kernels/llvm/gemm/epilogue_writer.h"
#include "kernels/llvm/jit/microkernel.h"

/// C[M×NR] = epilogue(A[M×K] · packed B[K×NR]), MR rows at a time.
///
/// A is read through tables of offsets, so that a row may be a window of an image. K is `segment_count` runs of
/// `segment_size` elements, and element `i` of segment `s` of row `r` is `a[a_rows[r] + segments[s] + i]`.
namespace pirogue::jit {

/// The accumulators: MR rows by NR / lanes vectors.
struct RegisterTile {
  int64_t mr, vectors;
};

inline constexpr int64_t kMaxMr = 10;

/// How B is read.
struct PanelStream {
  /// A half type is widened in registers.
  DType dtype = DType::F32;
  /// It is too large for the cache, so each panel is prefetched while the one before it is multiplied.
  bool is_from_memory = false;
};

struct GemmBuffers {
  const void* a;
  /// As many as fill whole tiles. Those past M are read, and not stored.
  const int64_t* a_rows;
  const int64_t* segments;
  /// Row `r` of C begins at `c_rows[r] * ldc`.
  const int64_t* c_rows;
  const void* b;
  /// The panel after it, which a microkernel that streams prefetches meanwhile.
  const void* next_b;
  /// For a quantised GEMM: what it needs to know of each row of A, and of the panel's columns.
  const void *row_terms, *column_terms;
  EpilogueBuffers c;
};

struct GemmSizes {
  /// Only the first `n` of the NR columns are stored.
  int64_t m, n;
  int64_t segment_count, segment_size;
  int64_t ldc;
  /// From the elements of C that are stored to those that are prefetched.
  int64_t prefetch_distance;
  /// How many bytes of the next panel are prefetched with each row of this one, in each tile.
  int64_t next_b_step;
  int64_t panel_rows;
};

/// The tile that wastes the least on a B of `n` columns; for 0, the default one.
RegisterTile register_tile_for(int64_t n);
Microkernel gemm_microkernel(RegisterTile tile, const Epilogue& epilogue, PanelStream b = {});

}  // namespace pirogue::jit
