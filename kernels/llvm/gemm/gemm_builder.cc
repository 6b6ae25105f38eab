#include "kernels/llvm/gemm/gemm_builder.h"

namespace pirogue::jit {
namespace {

/// A remainder of so few rows is faster one row at a time than as a tile.
constexpr int64_t kMaxSingleRows = 2;
/// How many rows ahead a tile prefetches B. A single row, as in a GEMV, waits for nothing but memory, and looks
/// further.
constexpr int64_t kPrefetchRows = 16, kGemvPrefetchBytes = 4 << 10;

}  // namespace

GemmBuilder::GemmBuilder(KernelBuilder& b, RegisterTile tile, DType a_dtype, PanelStream stream)
    : b_(b),
      tile_(tile),
      stream_(stream),
      a_(b.buffer("a", a_dtype)),
      a_rows_(b.buffer("a_rows", DType::I64)),
      segments_(b.buffer("segments", DType::I64)),
      panel_(b.buffer("b", stream.dtype)),
      next_panel_(b.buffer("next_b", DType::U8)),
      row_terms_(b.buffer("row_terms", DType::I32)),
      column_terms_(b.buffer("column_terms", DType::I32)),
      c_(b.buffer("c", DType::F32)) {}

// Sizes are read where they are needed, which leaves the registers to the loop over K.
void GemmBuilder::build() {
  b_.loop(b_.size(&GemmSizes::begin), b_.size(&GemmSizes::end), tile_.mr, [&](Scalar first) {
    const Scalar end = b_.size(&GemmSizes::end);
    const auto multiply_from = [&](Scalar row, int64_t mr) {
      multiply(row, mr, (row - b_.size(&GemmSizes::begin)) * b_.size(&GemmSizes::ldc));
    };
    b_.when(
        end - first > kMaxSingleRows, [&] { multiply_from(first, tile_.mr); },
        [&] { b_.loop(first, end, 1, [&](Scalar row) { multiply_from(row, 1); }); });
  });
}

void GemmBuilder::for_each_of_c(Scalar c_at, int64_t mr, const std::function<void(int64_t, Scalar)>& body) const {
  const Scalar ldc = b_.size(&GemmSizes::ldc);
  for (int64_t row = 0; row < mr; ++row, c_at = c_at + ldc) {
    for (int64_t i = 0; i < tile_.vectors; ++i) body(row * tile_.vectors + i, c_at + i * b_.lanes());
  }
}

Scalars GemmBuilder::row_offsets(Scalar first, int64_t mr) const {
  Scalars rows;
  for (int64_t i = 0; i < mr; ++i) rows.push_back(b_.load(a_rows_, first + i));
  return rows;
}

Scalars GemmBuilder::with_panel_start(Scalars accumulators, Scalar first, int64_t mr) const {
  if (prefetches_next(mr)) accumulators.push_back(first / mr * b_.size(&GemmSizes::panel_rows) * next_b_step_);
  accumulators.push_back(b_.index(0));
  return accumulators;
}

Scalars GemmBuilder::next_panel_row(Scalars& state, int64_t mr) const {
  Scalars weights;
  for (int64_t i = 0; i < nr_; i += b_.lanes()) weights.push_back(b_.load_vector(panel_, state.back() + i));
  state.back() = state.back() + nr_;
  const int64_t gemv_distance = kGemvPrefetchBytes / size_of(stream_.dtype);
  b_.prefetch(panel_, state.back() + (mr == 1 ? gemv_distance : kPrefetchRows * nr_), nr_);
  if (prefetches_next(mr)) {
    Scalar& next = state.rbegin()[1];
    b_.prefetch(next_panel_, next, 1);
    next = next + next_b_step_;
  }
  return weights;
}

Scalars GemmBuilder::fold_over_k(const Scalars& state, const std::function<void(Scalar, Scalars&)>& step) const {
  return b_.fold(0, b_.size(&GemmSizes::segment_count), 1, state, [&](Scalar segment, const Scalars& before) {
    const Scalar begin = b_.load(segments_, segment);
    return b_.fold(begin, begin + b_.size(&GemmSizes::segment_size), 1, before, [&](Scalar k, Scalars current) {
      step(k, current);
      return current;
    });
  });
}

}  // namespace pirogue::jit
