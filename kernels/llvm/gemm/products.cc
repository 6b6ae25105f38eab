#include "kernels/llvm/gemm/products.h"

#include "dialects/attributes.h"
#include "kernels/llvm/gemm/row_readers.h"
#include "support/target.h"

namespace pirogue::jit {

bool is_dense_2d(const Operation& conv) {
  const Weight* filter = conv.operand(1)->constant();
  return filter && filter->shape().size() == 4 && conv.attr(kGroupsAttr) == 1;
}

bool suits_generated_product(const Value* weights, int64_t depth) {
  constexpr int64_t kMaxDepth = 3072;
  return weights->constant() && weights->constant()->size() > 0 && depth <= kMaxDepth &&
         !multiplies_faster(weights->dtype());
}

Launch multiply_dense(const Gemm& gemm, const Epilogue& epilogue, const Tensor& packed, int64_t rows) {
  const int64_t depth = packed.shape()[1], columns = gemm.columns();
  const GemmPartition shares(gemm, rows, depth);
  const MatrixReader read(epilogue.dtype(), depth, shares.block_rows());
  const auto run = [=, &gemm, &epilogue, &packed](const Call& call) {
    shares.for_each_block([&](int64_t worker, Range block, Range panels) {
      const Rows left =
          read(call.inputs[0], block, static_cast<std::byte*>(call.scratch) + worker * read.scratch_bytes());
      gemm(left, floats_of(packed), panels, epilogue.advanced(epilogue.target(call), block.begin * columns));
    });
  };
  return {run, shares.workers() * read.scratch_bytes()};
}

}  // namespace pirogue::jit
