#pragma once

#include <numeric>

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
/// matrix.
struct ABlock {
  const float* data;
  int64_t m, segment_size, lda;
  const int64_t* rows = kIota.data();
  const int64_t* segments = kIota.data();
  int64_t segment_count = 1;
  /// Which row of C each one makes.
  const int64_t* c_rows = kIota.data();
};

/// Some packed panels of B.
struct Panels {
  Panels(const float* floats) : data(floats) {}  // NOLINT(google-explicit-constructor): most are in f32
  Panels(const void* data, DType dtype, float* widened) : data(data), dtype(dtype), widened(widened) {}

  const void* data;
  DType dtype = DType::F32;
  /// If the microkernel reads f32 and these are narrower: memory for one panel.
  float* widened = nullptr;
};

/// C = epilogue(A · B), for any M and K and one N.
class Gemm {
 public:
  Gemm(int64_t n, Epilogue epilogue, PanelStream b = {}) : Gemm(n, register_tile_for(n), std::move(epilogue), b) {}
  Gemm(int64_t n, RegisterTile tile, Epilogue epilogue, PanelStream b = {});

  const Epilogue& epilogue() const { return epilogue_; }
  int64_t n() const { return n_; }
  int64_t mr() const { return tile_.mr; }
  int64_t nr() const { return nr_; }
  Range panels() const { return {0, divide_up(n_, nr_)}; }
  int64_t padded_n() const { return round_up(n_, nr_); }

  /// For a `Workload`.
  int64_t work(int64_t m, int64_t k) const;
  /// The rows of A that stay in L2 while every panel passes by.
  static int64_t rows_in_l2(int64_t k);

  /// Takes the epilogue's parameters that are not constants from the inputs of a call.
  void read_variables(const Call& call);
  /// C, from so many elements into a call's result.
  Epilogue::Target result(const Call& call, int64_t offset) const {
    return epilogue_.advanced(epilogue_.target(call), offset);
  }

  /// `b` points to the first of `panels`, and `c` to column 0.
  void multiply(const ABlock& a, const Panels& b, Range panels, const Epilogue::Target& c, int64_t ldc) const;

 private:
  Epilogue epilogue_;
  int64_t n_;
  RegisterTile tile_;
  int64_t nr_;
  Tensor parameters_;
  CompiledMicrokernel microkernel_;
};

/// A GEMM whose B is a constant, which is packed once.
class PackedGemm : public Gemm {
 public:
  /// It chooses `layout.nr`. With `pads_n`, C has columns of zeros up to a whole vector.
  PackedGemm(const Weight& b, const PanelLayout& layout, Epilogue epilogue, bool pads_n = false);
  /// For panels that are packed for `register_tile_for(n)`. With `widens_panels`, a half type is widened once for each
  /// block of rows, and not by each tile.
  PackedGemm(Tensor panels, int64_t n, Epilogue epilogue, bool widens_panels);

  int64_t k() const { return k_; }
  Partition partition(int64_t m) const;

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
