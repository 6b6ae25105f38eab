#include "kernels/llvm/gemm/gemm_builder.h"

namespace pirogue::jit {
namespace {

/// A remainder of so few rows is faster one row at a time than as a tile.
constexpr int64_t kMaxSingleRows = 2;
/// How many rows ahead a tile prefetches B. A single row, as in a GEMV, waits for nothing but memory, and looks
/// further.
constexpr int64_t kPrefetchRows = 16, kGemvPrefetchBytes = 4 << 10;

}  // namespace

GemmBuilder::GemmBuilder(KernelBuilder& b, RegisterTile tile, const Epilogue& epilogue, DType a_dtype,
                         PanelStream stream)
    : b_(b),
      tile_(tile),
      stream_(stream),
      a_(b.buffer("a", a_dtype)),
      a_rows_(b.buffer("a_rows", DType::I64)),
      segments_(b.buffer("segments", DType::I64)),
      c_rows_(b.buffer("c_rows", DType::I64)),
      panel_(b.buffer("b", stream.dtype)),
      next_panel_(b.buffer("next_b", DType::U8)),
      row_terms_(b.buffer("row_terms", DType::I32)),
      column_terms_(b.buffer("column_terms", DType::I32)),
      epilogue_(b, epilogue, is_float(epilogue.dtype()) ? epilogue.result_dtype() : DType::F32),
      requantizes_(size_of(epilogue.result_dtype()) == 1) {}

// Sizes are read where they are needed, which leaves the registers to the loop over K.
void GemmBuilder::build() {
  b_.loop(0, b_.size(&GemmSizes::m), tile_.mr, [&](Scalar first) {
    const Scalar rows = at_most(b_.size(&GemmSizes::m) - first, tile_.mr);
    b_.when(
        rows > kMaxSingleRows, [&] { multiply(first, tile_.mr, b_.index(0)); },
        [&] { b_.loop(0, rows, 1, [&](Scalar row) { multiply(first + row, 1, row * nr_); }); });
    store(first, rows);
  });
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

void GemmBuilder::store(Scalar first, Scalar rows) {
  const Scalar n = b_.size(&GemmSizes::n), ldc = b_.size(&GemmSizes::ldc);
  const auto for_each_row = [&](const std::function<void(Scalar stack_at, Scalar c_at)>& body) {
    b_.loop(0, rows, 1, [&](Scalar row) { body(row * nr_, b_.load(c_rows_, first + row) * ldc); });
  };
  const auto store_vector = [&](Scalar stack_at, Scalar c_at, Scalar column, const Scalars& parameters,
                                const ActiveLanes& active) {
    epilogue_.store(b_.load_vector(stack_, stack_at + column), parameters, c_at + column, active);
  };
  const auto by_rows = [&] {
    const Scalar distance = b_.size(&GemmSizes::prefetch_distance);
    for_each_row([&](Scalar stack_at, Scalar c_at) {
      epilogue_.prefetch(c_at + distance, nr_);
      for (int64_t column = 0; column < nr_; column += b_.lanes()) {
        store_vector(stack_at, c_at, column, epilogue_.load_parameters(column), {});
      }
    });
  };
  const auto by_columns = [&] {
    b_.loop(0, n, b_.lanes(), [&](Scalar column) {
      const Scalars parameters = epilogue_.load_parameters(column);
      b_.whole_or_masked(n - column, [&](const ActiveLanes& active) {
        for_each_row([&](Scalar stack_at, Scalar c_at) { store_vector(stack_at, c_at, column, parameters, active); });
        return Scalars();
      });
    });
  };
  // Requantising takes many parameters, which then stay in registers.
  requantizes_ ? by_columns() : b_.when(n == nr_, by_rows, by_columns);
}

}  // namespace pirogue::jit
