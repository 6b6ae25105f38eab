// Matmuls, einsum and determinants.

#include "dialects/tensor/einsum.h"
#include "dialects/tensor/factorizations.h"
#include "dialects/tensor/ops.h"
#include "translator/onnx/read/activations.h"
#include "translator/onnx/read/known.h"
#include "translator/onnx/read/table.h"

namespace pirogue::onnx::reading {
namespace {

const Value* past_idle_casts(const Value* x) {
  while (x->producer(tensor::kCastOp) && x->producer()->operand(0)->dtype() == x->dtype()) {
    x = x->producer()->operand(0);
  }
  return x;
}

/// If `x` is a masked f16 softmax, returns it recomputed in f32.
std::optional<Term> unrounded_weights(const Term& x) {
  const Operation* choice = x.dtype() == DType::F16 ? past_idle_casts(x)->producer(tensor::kSelectOp) : nullptr;
  const Operation* softmax = choice ? past_idle_casts(choice->operand(2))->producer(tensor::kSoftmaxOp) : nullptr;
  if (!softmax) return std::nullopt;
  return select(x.with(choice->operand(0)), x.with(choice->operand(1)).widened(),
                x.with(softmax->operand(0)).widened().apply(tensor::kSoftmaxOp, {}, softmax->attrs()));
}

// Decomposed attention with a guard for masked rows keeps its weights in f32, as the Attention op does.
Terms mat_mul(Call& c) {
  const auto weights = unrounded_weights(c[0]);
  return {weights ? c[0].like(matmul(*weights, c[1].widened())) : matmul(c[0], c[1])};
}

Terms gemm(Call& c) {
  const Term a = c.opset() < 29 ? c[0].with_rank(2) : c[0];
  const bool is_vector = a.type().has_rank() && a.rank() == 1;
  Term y = a.apply(tensor::kMatmulOp, {c[1].with_rank(2)},
                   {{kTransposeLeftAttr, c.flag("transA") && !is_vector}, {kTransposeRightAttr, c.flag("transB")}});
  const double alpha = c.real("alpha", 1), beta = c.has(2) ? c.real("beta", 1) : 0;
  if (!is_float(a.dtype()) && (alpha != 1 || (beta != 0 && beta != 1))) y = y.cast(DType::F64);
  if (alpha != 1) y = y * alpha;
  if (beta != 0) y = y + (beta == 1 ? y.like(c[2]) : y.like(c[2]) * beta);
  return {a.like(y)};
}

Terms fused_gemm(Call& c) {
  if (!c.has("activation")) c.refuse("activation");
  const std::string_view type = c.choice("activation", {"Celu", "Elu", "HardSigmoid", "LeakyRelu", "Relu", "Selu",
                                                        "Sigmoid", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"});
  Parameters parameters;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (c.has("activation_" + name)) parameters.emplace_back(name, c.real("activation_" + name, 0));
  }
  return {activated(c, gemm(c)[0], type, parameters)};
}

// `transBatch` moves the first axis to just before the last. A vector is never transposed.
Terms fused_matmul(Call& c) {
  const auto batched = [&](const Term& x, std::string_view name) {
    if (c.flag(name) && x.rank() < 3) fail("{} needs three axes or more, found {}", name, x.type());
    return c.flag(name) ? x.move_axis(0, -2) : x;
  };
  const Term a = batched(c[0], "transBatchA"), b = batched(c[1], "transBatchB");
  const Term y = a.apply(tensor::kMatmulOp, {b},
                         {{kTransposeLeftAttr, c.flag("transA") && a.rank() > 1},
                          {kTransposeRightAttr, c.flag("transB") && b.rank() > 1}});
  return {c.real("alpha", 1) == 1 ? y : y * c.real("alpha", 1)};
}

Terms grouped_matmul(Call& c) {
  const Term rows = c[0].with_rank(2).unsqueeze({1, 2}), groups = c[2].with_rank(2);
  const Term y = matmul(rows, c[1].take(groups), c.flag("transB")).squeeze({2});
  return {c.has(3) ? y + c[3].take(groups) : y};
}

Terms einsum(Call& c) {
  return {tensor::einsum_of(c[0].builder(), c.attr("equation", kText).texts[0], tensor::values_of(c.rest()))};
}

Terms determinant(Call& c) { return {c[0].like(tensor::determinant(c[0].cast(DType::F64)))}; }

}  // namespace

Rows linear_algebra_rows() {
  return {{"MatMul", mat_mul, 2},
          {"Gemm", gemm, 3, "alpha beta transA transB"},
          {"FusedGemm", fused_gemm, 3,
           "alpha beta transA transB activation activation_alpha activation_beta activation_gamma", kMicrosoft},
          {"FusedMatMul", fused_matmul, 2, "alpha transA transB transBatchA transBatchB", kMicrosoft},
          {"TransposeMatMul", fused_matmul, 2, "alpha transA transB", kMicrosoft},
          {"GroupedMatMul", grouped_matmul, 4, "transB"},
          {"Einsum", einsum, kAny, "equation"},
          {"Det", determinant}};
}

}  // namespace pirogue::onnx::reading
