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

/// C = epilogue(A · B), for any M and K and one N.
class Gemm {
 public:
  Gemm(int64_t n, Epilogue epilogue);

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
  void multiply(const ABlock& a, const float* b, Range panels, const Epilogue::Target& c, int64_t ldc) const;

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
  PackedGemm(const Weight& b, PanelLayout layout, Epilogue epilogue, bool pads_n = false);

  int64_t k() const { return k_; }
  Partition partition(int64_t m) const;

  /// Some rows of a dense A in the epilogue's dtype. A half type is widened into `scratch`.
  ABlock dense_block(const void* a, Range rows, void* scratch) const;
  size_t dense_scratch_bytes(const Partition& partition) const;

  /// By one of the layout's matrices, into a dense C.
  void operator()(const ABlock& a, Range panels, const Epilogue::Target& c, int64_t matrix = 0) const;

 private:
  int64_t k_;
  Tensor packed_;
};

/// Runs `body(call, task)` for each task, where the call's scratch memory is the thread's own.
template <class Body>
Launch launch_tasks(const Partition& partition, size_t scratch_bytes, Body body) {
  const size_t stride = whole_cache_lines(scratch_bytes);
  const auto run = [=](const Call& call) {
    partition.for_each([&](int64_t worker, const Partition::Task& task) {
      body(Call{call.inputs, call.outputs, static_cast<std::byte*>(call.scratch) + worker * stride}, task);
    });
  };
  return {.run = run, .scratch_bytes = partition.workers() * stride};
}

}  // namespace pirogue::jit
