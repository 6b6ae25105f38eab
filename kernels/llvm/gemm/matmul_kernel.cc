#include "dialects/tensor/channels.h"
#include "dialects/tensor/matmul.h"
#include "dialects/tensor/ops.h"
#include "kernels/llvm/gemm/dynamic_gemm.h"
#include "kernels/llvm/gemm/products.h"

namespace pirogue::jit {
namespace {

/// Of a head in attention.
constexpr int64_t kMaxHeadSize = 128;
constexpr int64_t kMinRows = 8;

bool is_by_weights(const Operation& matmul) {
  const Type& right = matmul.operand(1)->type();
  return matmul.operand(1)->constant() && right.rank() == 2 && !matmul.attr(kTransposeLeftAttr) &&
         suits_generated_product(matmul.operand(1), right.dim(matmul.attr(kTransposeRightAttr) ? 1 : 0).value());
}

/// Whether packing the right operand on each call is worth it. It is, unless that is constant, or is large and there
/// are few rows. Only this kernel takes a very long sum in pieces, so it gets those too.
bool is_by_variables(const Operation& matmul) {
  const Type &left = matmul.operand(0)->type(), &right = matmul.operand(1)->type();
  if (right.dtype() != DType::F32 || !right.has_rank() || right.rank() < 2) return false;
  const Dim& depth = right.dim(matmul.attr(kTransposeRightAttr) ? -1 : -2);
  if (!provably_less(depth, tensor::kMaxUnblockedDepth + 1)) return true;
  if (matmul.operand(1)->constant()) return false;
  if (provably_less(right.dim(-1), kMaxHeadSize + 1) || provably_less(right.dim(-2), kMaxHeadSize + 1)) return true;
  if (!left.has_rank()) return false;
  const tensor::MatmulShape shape = tensor::matmul_shape(matmul, left, right);
  return !provably_less(right.rank() == 2 ? shape.rows * product(shape.batch) : shape.rows, kMinRows);
}

std::vector<Operation*> claim(Operation& matmul) {
  if (is_by_weights(matmul)) return Epilogue::claim(matmul);
  if (!is_by_variables(matmul)) return {};
  const Dim& depth = matmul.operand(1)->type().dim(matmul.attr(kTransposeRightAttr) ? -1 : -2);
  const bool takes_epilogue =
      provably_less(depth, kMaxUncutDepth + 1) && !matmul.attr(kTransposeLeftAttr) && tensor::channels_of(matmul);
  return takes_epilogue ? Epilogue::claim(matmul, kMaxResiduals, true) : std::vector{&matmul};
}

class ByWeights {
 public:
  explicit ByWeights(const Site& site)
      : weights_(site.inputs[1]->constant()->load()),
        is_transposed_(site.root().attr(kTransposeRightAttr)),
        depth_(weights_.shape()[is_transposed_]),
        epilogue_(site, site.root()),
        gemm_(weights_.size() / depth_, epilogue_),
        packed_(gemm_.packed(weights_, multiples(depth_, is_transposed_ ? 1 : gemm_.columns()),
                             multiples(gemm_.columns(), is_transposed_ ? depth_ : 1))) {}

  Launch prepare(const Signature& s) const {
    return multiply_dense(gemm_, epilogue_, packed_, element_count(s.input_shape(0)) / depth_);
  }

 private:
  Tensor weights_;
  bool is_transposed_;
  int64_t depth_;
  Epilogue epilogue_;
  Gemm gemm_;
  Tensor packed_;
};

Kernel compile_matmul(const Site& site) {
  return is_by_weights(site.root()) ? compile_layer<ByWeights>(site) : compile_variable_product(site);
}

}  // namespace

KernelDef matmul_kernel() {
  return {.op = tensor::kMatmulOp,
          .dtypes = {DType::F32, DType::BF16, DType::F16},
          .compile = compile_matmul,
          .claim = claim,
          .is_specialist = true};
}

}  // namespace pirogue::jit
