#include "dialects/tensor/ops.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/strided_copy.h"

namespace pirogue::cuda {
namespace {

template <fused::StridedMove move>
Kernel by_copies(const Site& site) {
  return [&op = site.root()](const Signature& signature) { return move(op, signature, copy_strided); };
}

}  // namespace

Kernels movement_kernels() {
  return {{tensor::kTransposeOp, kEveryDType, by_copies<fused::transpose>},
          {tensor::kBroadcastOp, kEveryDType, by_copies<fused::broadcast>},
          {tensor::kConcatOp, kEveryDType, by_copies<fused::concat>},
          {tensor::kSplitOp, kEveryDType, by_copies<fused::split>},
          {tensor::kSliceOp, kEveryDType, by_copies<fused::slice>},
          {.op = tensor::kCheckOp,
           .dtypes = kEveryDType,
           .compile = by_copies<fused::checked_copy>,
           .reads_on_host = [](const Operation&, size_t operand) { return operand == 1; }}};
}

}  // namespace pirogue::cuda
