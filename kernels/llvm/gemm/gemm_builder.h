#pragma once

#include "kernels/llvm/gemm/gemm_microkernel.h"
#include "kernels/llvm/jit/kernel_builder.h"

namespace pirogue::jit {

/// What all GEMM microkernels share: the loop over tiles of rows, and the streaming of B.
class GemmBuilder {
 public:
  GemmBuilder(const GemmBuilder&) = delete;
  GemmBuilder& operator=(const GemmBuilder&) = delete;
  virtual ~GemmBuilder() = default;

  void build();

 protected:
  GemmBuilder(KernelBuilder& b, RegisterTile tile, DType a_dtype, PanelStream stream);

  /// Computes `mr` rows from `first` on, and stores them in C from `c_at` on.
  virtual void multiply(Scalar first, int64_t mr, Scalar c_at) = 0;

  /// Calls `body` with the number of each accumulator of those rows, and its place in C.
  void for_each_of_c(Scalar c_at, int64_t mr, const std::function<void(int64_t, Scalar at)>& body) const;
  /// Where each of those rows of A begins.
  Scalars row_offsets(Scalar first, int64_t mr) const;
  /// The state of a loop over K is the accumulators and then the place in B. This appends the start of that.
  Scalars with_panel_start(Scalars accumulators, Scalar first, int64_t mr) const;
  /// Loads the next row of the panel, and prefetches.
  Scalars next_panel_row(Scalars& state, int64_t mr) const;
  /// Element `at + i` of A in every lane, for `i` = 0, 1, 2 and so on. Where the target multiplies by lane, `held`
  /// keeps a vector of them, so whole vectors are read.
  Scalar broadcast_a(Scalar at, int64_t i, Scalar& held) const;

  /// How a tile is multiplied.
  struct Product {
    std::function<Scalar(Scalar sum, Scalar a, Scalar weight)> add;
    /// Applied to each vector that is loaded from A.
    Scalar (*prepare_a)(Scalar) = [](Scalar a) { return a; };
  };
  /// Adds to the accumulators of `state` the products of `rows` by the panel, over all of K.
  Scalars fold_over_k(const Scalars& rows, const Scalars& state, const Product& product) const;

  KernelBuilder& b_;
  RegisterTile tile_;
  PanelStream stream_;
  int64_t nr_ = tile_.vectors * b_.lanes();
  Value *a_, *a_rows_, *segments_, *panel_, *next_panel_;
  /// Both are 32-bit words.
  Value *row_terms_, *column_terms_;
  Value* c_;

 private:
  /// Moves on by so many rows of the panel, and prefetches.
  void advance(Scalars& state, int64_t mr, int64_t count) const;
  /// One step of K, and as many as a vector has lanes.
  void add_step(const Scalars& rows, Scalar k, Scalars& state, const Product& product) const;
  void add_steps_by_lane(const Scalars& rows, Scalar k, Scalars& state, const Product& product) const;
  bool prefetches_next(int64_t mr) const { return stream_.is_from_memory && mr > 1; }

  Scalar next_b_step_ = b_.size(&GemmSizes::next_b_step);
};

}  // namespace pirogue::jit
