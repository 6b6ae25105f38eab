#include "kernels/llvm/attention/dropout_writer.h"

#include "dialects/attributes.h"
#include "dialects/tensor/random.h"

namespace pirogue::jit {

DropoutWriter::DropoutWriter(KernelBuilder& b) : b_(b) {}

Scalar DropoutWriter::factors(Scalar index) const {
  Builder& builder = b_.builder();
  const Scalar indices(builder,
                       builder(expr::kRampOp, {index.value(), b_.index(1).value()}, {{kLanesAttr, b_.lanes()}}));
  return select(tensor::counter_uniform(seed_, indices, DType::F32) < chance_, factor_, 0);
}

}  // namespace pirogue::jit
