#include "kernels/llvm/gemm/gemm_microkernel.h"

#include "kernels/partition.h"
#include "support/target.h"

namespace pirogue::jit {
namespace {

/// A remainder of so few rows is faster one row at a time than as a tile.
constexpr int64_t kMaxSingleRows = 2;
/// How many rows ahead a tile prefetches B. A single row, as in a GEMV, waits for nothing but memory, and looks
/// further.
constexpr int64_t kPrefetchRows = 16, kGemvPrefetchBytes = 4 << 10;

class GemmBuilder {
 public:
  GemmBuilder(KernelBuilder& b, RegisterTile tile, const Epilogue& epilogue, PanelStream stream)
      : b_(b), tile_(tile), stream_(stream), epilogue_(b, epilogue, epilogue.dtype()) {}

  // Sizes are read where they are needed, which leaves the registers to the loop over K.
  void build() {
    b_.loop(0, b_.size(&GemmSizes::m), tile_.mr, [&](Scalar first) {
      const Scalar rows = at_most(b_.size(&GemmSizes::m) - first, tile_.mr);
      b_.when(
          rows > kMaxSingleRows, [&] { multiply(first, tile_.mr, b_.index(0)); },
          [&] { b_.loop(0, rows, 1, [&](Scalar row) { multiply(first + row, 1, row * nr_); }); });
      store(first, rows);
    });
  }

 private:
  bool prefetches_next(int64_t mr) const { return stream_.is_from_memory && mr > 1; }

  /// Leaves the accumulators on the stack, so that the epilogue has all the registers and is not unrolled over MR.
  void multiply(Scalar first, int64_t mr, Scalar stack_at) {
    Scalars rows;
    for (int64_t i = 0; i < mr; ++i) rows.push_back(b_.load(a_rows_, first + i));
    // The accumulators, then the indices into the next panel and into this one.
    Scalars state(mr * tile_.vectors, b_.vector_of(0));
    if (prefetches_next(mr)) state.push_back(first / mr * b_.size(&GemmSizes::segment_size) * next_b_step_);
    state.push_back(b_.index(0));
    state = b_.fold(0, b_.size(&GemmSizes::segment_count), 1, state, [&](Scalar segment, const Scalars& before) {
      const Scalar begin = b_.load(segments_, segment);
      return b_.fold(begin, begin + b_.size(&GemmSizes::segment_size), 1, before,
                     [&](Scalar k, Scalars current) { return add_outer_product(rows, k, std::move(current)); });
    });
    for (int64_t i = 0; i < mr * tile_.vectors; ++i) b_.store_vector(stack_, stack_at + i * b_.lanes(), state[i]);
  }

  Scalars add_outer_product(const Scalars& rows, Scalar k, Scalars state) {
    Scalars weights;
    for (int64_t i = 0; i < nr_; i += b_.lanes()) weights.push_back(b_.load_vector(panel_, state.back() + i));
    state.back() = state.back() + nr_;
    const int64_t gemv_distance = kGemvPrefetchBytes / size_of(stream_.dtype);
    b_.prefetch(panel_, state.back() + (rows.size() == 1 ? gemv_distance : kPrefetchRows * nr_), nr_);
    if (prefetches_next(std::ssize(rows))) {
      Scalar& next = state.rbegin()[1];
      b_.prefetch(next_panel_, next, 1);
      next = next + next_b_step_;
    }
    auto accumulator = state.begin();
    for (const Scalar& row : rows) {
      const Scalar x = b_.splat(b_.load(a_, row + k));
      for (const Scalar& weight : weights) {
        *accumulator = fma(x, weight, *accumulator);
        ++accumulator;
      }
    }
    return state;
  }

  void store(Scalar first, Scalar rows) {
    const Scalar n = b_.size(&GemmSizes::n), ldc = b_.size(&GemmSizes::ldc);
    const auto for_each_row = [&](const std::function<void(Scalar stack_at, Scalar c_at)>& body) {
      b_.loop(0, rows, 1, [&](Scalar row) { body(row * nr_, b_.load(c_rows_, first + row) * ldc); });
    };
    const auto store_vector = [&](Scalar stack_at, Scalar c_at, Scalar column, const ActiveLanes& active) {
      const Scalars parameters = epilogue_.load_parameters(column);
      epilogue_.store(b_.load_vector(stack_, stack_at + column), parameters, c_at + column, active);
    };
    const auto whole_panel = [&] {
      const Scalar distance = b_.size(&GemmSizes::prefetch_distance);
      for_each_row([&](Scalar stack_at, Scalar c_at) {
        epilogue_.prefetch(c_at + distance, nr_);
        for (int64_t column = 0; column < nr_; column += b_.lanes()) store_vector(stack_at, c_at, column, {});
      });
    };
    const auto partial_panel = [&] {
      b_.loop(0, n, b_.lanes(), [&](Scalar column) {
        b_.whole_or_masked(n - column, [&](const ActiveLanes& active) {
          for_each_row([&](Scalar stack_at, Scalar c_at) { store_vector(stack_at, c_at, column, active); });
          return Scalars();
        });
      });
    };
    b_.when(n == nr_, whole_panel, partial_panel);
  }

  KernelBuilder& b_;
  RegisterTile tile_;
  PanelStream stream_;
  int64_t nr_ = tile_.vectors * b_.lanes();
  Value* a_ = b_.buffer("a", DType::F32);
  Value* a_rows_ = b_.buffer("a_rows", DType::I64);
  Value* segments_ = b_.buffer("segments", DType::I64);
  Value* c_rows_ = b_.buffer("c_rows", DType::I64);
  Value* panel_ = b_.buffer("b", stream_.dtype);
  Value* next_panel_ = b_.buffer("next_b", DType::U8);
  EpilogueWriter epilogue_;
  Value* stack_ = b_.stack_vectors(tile_.mr * tile_.vectors);
  Scalar next_b_step_ = b_.size(&GemmSizes::next_b_step);
};

}  // namespace

RegisterTile register_tile_for(int64_t n) {
  struct Choice {
    RegisterTile tile;
    /// The relative time for each column: a narrow tile does more loads for each multiply-add.
    int64_t percent;
  };
  const std::vector<Choice> choices =
      cpu_target().vector_registers >= 32
          ? std::vector<Choice>{{{8, 3}, 100}, {{6, 4}, 100}, {{10, 2}, 106}, {{10, 1}, 130}}
          : std::vector<Choice>{{{6, 2}, 100}, {{4, 3}, 101}, {{10, 1}, 150}};
  const auto cost = [&](const Choice& choice) {
    return round_up(n, choice.tile.vectors * float_lanes()) * choice.percent;
  };
  return std::ranges::min(choices, {}, cost).tile;
}

Microkernel gemm_microkernel(RegisterTile tile, const Epilogue& epilogue, PanelStream b) {
  return {.name = fmt::format("gemm_{}x{}{}", tile.mr, tile.vectors * float_lanes(),
                              is_half(b.dtype) ? fmt::format("_{}", b.dtype) : ""),
          .key = fmt::format("{} {}", b.is_from_memory, epilogue.key()),
          .build = [=](KernelBuilder& builder) { GemmBuilder(builder, tile, epilogue, b).build(); }};
}

}  // namespace pirogue::jit
