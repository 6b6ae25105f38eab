#pragma once

#include <array>
#include <numeric>

#include "kernels/llvm/gemm/compiled_epilogue.h"
#include "kernels/llvm/gemm/gemm_microkernel.h"
#include "kernels/llvm/gemm/packing.h"
#include "kernels/partition.h"

/// The driver of the GEMM microkernel. It takes its sizes at run time, where oneDNN spends as long on preparing a
/// small layer for a new shape as on computing it.
namespace pirogue::jit {

/// The most rows of A in one call.
inline constexpr int64_t kMaxBlockRows = 240;

inline constexpr auto kIota = [] {
  std::array<int64_t, kMaxBlockRows> numbers{};
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}();

/// Some rows of A. Segment `s` of row `r` begins at `data[rows[r] * lda + segments[s]]`; the defaults give a plain
/// matrix. An element is an f32, or a word of four bytes.
struct ABlock {
  const void* data;
  int64_t m, segment_size, lda;
  const int64_t* rows = kIota.data();
  const int64_t* segments = kIota.data();
  int64_t segment_count = 1;
  /// Which row of C each one makes.
  const int64_t* c_rows = kIota.data();
  const void* row_terms = nullptr;
};

/// Some packed panels of B.
struct Panels {
  const void* data;
  /// Of one panel. Zero stands for those of f32, with a row for each element of a row of A.
  int64_t rows = 0, element_size = sizeof(float);
  /// Those of the first panel, and the bytes from each panel's to the next.
  const std::byte* column_terms = nullptr;
  int64_t terms_bytes = 0;
  /// If the microkernel reads f32 and these are narrower: gives a panel in f32.
  std::function<const float*(const std::byte* panel, const std::byte* terms)> widen = nullptr;
  /// If A has only some of the segments: the row of a panel at which each of them begins.
  const int64_t* segment_rows = nullptr;
  /// Of a grouped convolution.
  int64_t first_channel = 0;
};

/// C = epilogue(A · B), for any M and K and one N.
class Gemm {
 public:
  Gemm(int64_t n, const Epilogue& epilogue, PanelStream b = {}) : Gemm(n, register_tile_for(n), epilogue, b) {}
  Gemm(int64_t n, RegisterTile tile, const Epilogue& epilogue, PanelStream b = {})
      : Gemm(n, tile, epilogue, gemm_microkernel(tile, b)) {
    is_of_floats_ = true;
  }
  /// With a quantised microkernel.
  Gemm(int64_t n, RegisterTile tile, Epilogue epilogue, const Microkernel& microkernel);

  const Epilogue& epilogue() const { return epilogue_.epilogue(); }
  const CompiledEpilogue& compiled_epilogue() const { return epilogue_; }
  int64_t n() const { return n_; }
  int64_t mr() const { return tile_.mr; }
  int64_t nr() const { return nr_; }
  Range panels() const { return {0, divide_up(n_, nr_)}; }
  int64_t padded_n() const { return round_up(n_, nr_); }

  /// For a `Workload`.
  int64_t work(int64_t m, int64_t k) const;
  /// The rows of A that stay in L2 while every panel passes by.
  static int64_t rows_in_l2(int64_t k);

  /// For a B of `k` rows that is packed ahead of time. Each task multiplies so many times.
  Partition partition(int64_t m, int64_t k, int64_t repeats = 1) const;

  void read_variables(const Call& call) { epilogue_.read_variables(call); }
  /// C, from so many elements into a call's result.
  Epilogue::Target result(const Call& call, int64_t offset) const {
    return epilogue().advanced(epilogue().target(call), offset);
  }

  /// `b` points to the first of `panels`, and `c` to column 0.
  void multiply(const ABlock& a, const Panels& b, Range panels, const Epilogue::Target& c, int64_t ldc) const;

 private:
  class PanelRun;

  CompiledEpilogue epilogue_;
  int64_t n_;
  RegisterTile tile_;
  int64_t nr_;
  bool is_of_floats_ = false;
  CompiledMicrokernel microkernel_;
};

/// A GEMM whose B is a constant, which is packed once.
class PackedGemm : public Gemm {
 public:
  /// It chooses `layout.nr`. With `pads_n`, C has columns of zeros up to a whole vector.
  PackedGemm(const Weight& b, const PanelLayout& layout, const Epilogue& epilogue, bool pads_n = false);
  /// For panels that are packed for `register_tile_for(n)`. With `widens_panels`, a half type is widened once for each
  /// block of rows, and not by each tile.
  PackedGemm(Tensor panels, int64_t n, const Epilogue& epilogue, bool widens_panels);

  int64_t k() const { return k_; }
  Partition partition(int64_t m) const { return Gemm::partition(m, k_, packed_.shape()[0]); }
  Panels panels_from(int64_t first, int64_t matrix = 0) const;

  /// Some rows of a dense A in the epilogue's dtype. A half type is widened into `scratch`.
  ABlock dense_block(const void* a, Range rows, void* scratch) const;
  size_t dense_scratch_bytes(const Partition& partition) const;

  /// By one of the layout's matrices, into a dense C. With `widens_panels`, `scratch` is that of `dense_block`.
  void operator()(const ABlock& a, Range panels, const Epilogue::Target& c, int64_t matrix = 0,
                  void* scratch = nullptr) const;

 private:
  int64_t k_;
  Tensor packed_;
  int64_t widened_floats_ = 0;
};

/// Those of a GEMM of floats with the default tile for `n`, or for every N that it may stand for.
Microkernels gemm_microkernels(const Dim& n, const Epilogue& epilogue, PanelStream b = {});

/// `layout`, with the NR of a GEMM for its N.
PanelLayout with_nr(PanelLayout layout);
/// How a GEMM reads a constant B of so many bytes in `dtype`.
PanelStream stream_of(DType dtype, size_t bytes);
/// Of operand 1 of a matmul or a 1x1 convolution.
PanelLayout panel_layout_of(const Operation& layer);

/// Runs `body(call, task)` for each task, where the call's scratch memory is the thread's own.
template <class Body>
Launch launch_tasks(const Partition& partition, size_t scratch_bytes, Body body) {
  const size_t stride = whole_cache_lines(scratch_bytes);
  const auto run = [=](const Call& call) {
    partition.for_each([&](int64_t worker, const Partition::Task& task) {
      Call own = call;
      own.scratch = static_cast<std::byte*>(call.scratch) + worker * stride;
      body(own, task);
    });
  };
  return {.run = run, .scratch_bytes = partition.workers() * stride};
}

}  // namespace pirogue::jit
