#include "kernels/llvm/gemm/gemm_builder.h"

#include <utility>

#include "support/target.h"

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

void GemmBuilder::advance(Scalars& state, int64_t mr, int64_t count) const {
  state.back() = state.back() + count * nr_;
  const int64_t gemv_distance = kGemvPrefetchBytes / size_of(stream_.dtype);
  b_.prefetch(panel_, state.back() + (mr == 1 ? gemv_distance : kPrefetchRows * nr_), count * nr_);
  for (int64_t i = 0; prefetches_next(mr) && i < count; ++i) {
    Scalar& next = state.rbegin()[1];
    b_.prefetch(next_panel_, next, 1);
    next = next + next_b_step_;
  }
}

Scalars GemmBuilder::next_panel_row(Scalars& state, int64_t mr) const {
  Scalars weights;
  for (int64_t i = 0; i < nr_; i += b_.lanes()) weights.push_back(b_.load_vector(panel_, state.back() + i));
  advance(state, mr, 1);
  return weights;
}

Scalar GemmBuilder::broadcast_a(Scalar at, int64_t i, Scalar& held) const {
  if (!cpu_target().multiplies_by_lane) return b_.splat(b_.load(a_, at + i));
  if (i % b_.lanes() == 0) held = b_.load_vector(a_, at + i);
  return b_.shuffle(held, Ints(b_.lanes(), i % b_.lanes()));
}

void GemmBuilder::add_step(const Scalars& rows, Scalar k, Scalars& state, const Product& product) const {
  const Scalars weights = next_panel_row(state, std::ssize(rows));
  auto accumulator = state.begin();
  for (const Scalar& row : rows) {
    const Scalar a = product.prepare_a(b_.splat(b_.load(a_, row + k)));
    for (const Scalar& weight : weights) {
      *accumulator = product.add(*accumulator, a, weight);
      ++accumulator;
    }
  }
}

// Each row of A takes a register, so B is loaded one vector at a time.
void GemmBuilder::add_steps_by_lane(const Scalars& rows, Scalar k, Scalars& state, const Product& product) const {
  Scalars a;
  for (const Scalar& row : rows) a.push_back(product.prepare_a(b_.load_vector(a_, row + k)));
  for (int64_t lane = 0; lane < b_.lanes(); ++lane) {
    for (int64_t i = 0; i < tile_.vectors; ++i) {
      const Scalar weight = b_.load_vector(panel_, state.back() + (lane * nr_ + i * b_.lanes()));
      for (int64_t row = 0; row < std::ssize(rows); ++row) {
        Scalar& accumulator = state[row * tile_.vectors + i];
        accumulator = product.add(accumulator, b_.shuffle(a[row], Ints(b_.lanes(), lane)), weight);
      }
    }
  }
  advance(state, std::ssize(rows), b_.lanes());
}

Scalars GemmBuilder::fold_over_k(const Scalars& rows, const Scalars& state, const Product& product) const {
  return b_.fold(0, b_.size(&GemmSizes::segment_count), 1, state, [&](Scalar segment, Scalars before) {
    Scalar begin = b_.load(segments_, segment);
    const Scalar size = b_.size(&GemmSizes::segment_size), end = begin + size;
    if (cpu_target().multiplies_by_lane) {
      const Scalar whole = begin + (size & -b_.lanes());
      before = b_.fold(std::exchange(begin, whole), whole, b_.lanes(), before, [&](Scalar k, Scalars current) {
        add_steps_by_lane(rows, k, current, product);
        return current;
      });
    }
    return b_.fold(begin, end, 1, before, [&](Scalar k, Scalars current) {
      add_step(rows, k, current, product);
      return current;
    });
  });
}

}  // namespace pirogue::jit
