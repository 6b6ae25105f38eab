#pragma once

#include <mutex>

#include "kernels/onednn/epilogue.h"
#include "kernels/onednn/packed_weights.h"

namespace pirogue::onednn {

/// A GEMM by a constant B with any M, which is also what a 1x1 convolution is.
///
/// Making a primitive takes about as long as running it, and a primitive serves one shape. So the rows are covered
/// by tiles of two fixed heights, each thread running its own, and a new shape makes no primitive.
class RowTiles {
 public:
  /// `matrix` describes the weights as [N, K, 1], and the tensors of a call are `stored`.
  RowTiles(const Desc& matrix, DType stored, PackedWeights& weights, const Epilogue& epilogue);

  /// A null launch if there are too few rows: a primitive for that shape then splits N among the threads.
  Launch prepare(int64_t rows);

 private:
  struct Tile {
    int64_t rows;
    dnnl::convolution_forward::primitive_desc desc;
    dnnl::primitive primitive;
  };

  BoundPrimitive bind(Tile& tile);

  Desc matrix_;
  DType stored_;
  PackedWeights& weights_;
  const Epilogue& epilogue_;
  std::mutex mutex_;
  Tile short_, tall_;
};

}  // namespace pirogue::onednn
