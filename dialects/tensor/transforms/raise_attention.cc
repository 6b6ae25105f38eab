#include <algorithm>
#include <cmath>

#include "dialects/tensor/op_views.h"
#include "dialects/tensor/term.h"
#include "dialects/tensor/transforms/raise_transformers.h"
#include "dialects/tensor/transforms/scaled_product.h"
#include "pir/match.h"
#include "pir/rewriter.h"
#include "pir/walk.h"

namespace pirogue::tensor {
namespace {

using namespace match;

bool is_zero(const Value* value) { return constant_number(value) == 0; }

/// Neither operand is a vector, and the left one is not transposed.
bool is_plain(MatmulOp matmul) {
  return matmul && is_matrices(matmul.left()) && is_matrices(matmul.right()) && !matmul.transpose_left();
}

/// Strips the scalar factors off `value`, and multiplies `scale` by them. An extreme factor stays, since the matmul
/// might overflow or underflow without it.
Value* strip_scale(Value* value, double& scale) {
  const ScaledProduct product(value);
  const bool is_moderate = std::abs(product.coefficient) > 0x1p-16 && std::abs(product.coefficient) < 0x1p16;
  if (!value->sole_user() || product.factors.size() != 1 || !is_moderate) return value;
  scale *= product.coefficient;
  return product.factors[0];
}

/// `x`, if `value` is `select(x != x, 0, x)` and nothing else uses `x`.
Value* match_nan_to_zero(Value* value) {
  Value* x = nullptr;
  return one_use(op(kSelectOp, one_use(op(kNotEqualOp, capture(x), same(x))), is_zero, same(x)))(value) &&
                 x->uses().size() == 3 && provably_same_shape(value->type(), x->type())
             ? x
             : nullptr;
}

bool raise_matmul(Rewriter& b, MatmulOp root) {
  if (root.result()->dtype() != DType::F32 || !is_plain(root) || root.transpose_right()) return false;
  const Value* with_nan = match_nan_to_zero(root.left());
  const auto softmax = SoftmaxOp::producer_of(with_nan ? with_nan : root.left());
  if (!softmax || !root.left()->sole_user() || &softmax->block() != &root->block()) return false;
  if (const Type& type = softmax.result()->type(); type.axis(softmax.axis()) != type.rank() - 1) return false;

  MatmulOp qk;
  double scale = 1;
  const auto scores = [&](Value* value) {
    scale = 1;
    qk = MatmulOp::producer_of(strip_scale(value, scale));
    return is_plain(qk) && qk.result()->sole_user() && &qk->block() == &root->block();
  };
  Value* bias = nullptr;
  if (!either(scores, one_use(commutative(kAddOp, scores, capture(bias))))(softmax.input())) return false;

  const Term queries(b, strip_scale(qk.left(), scale)), keys(b, strip_scale(qk.right(), scale));
  Values operands = {queries, qk.transpose_right() ? keys : keys.move_axis(-1, -2), root.right()};
  if (bias) operands.push_back(bias);
  return b.replace(b(kAttentionOp, operands, {{kScaleAttr, scale}, {kDropsNanAttr, with_nan != nullptr}}));
}

/// `x @ weights + bias`, with constant weights and bias.
struct Projection {
  MatmulOp matmul;
  /// Null if there is none.
  Value* bias;
  Value* result;
};

/// Looks through the reshapes and transposes that split a projection into heads.
std::optional<Projection> match_projection(Value* value) {
  while (one_use(either(op(kTransposeOp, any), op(kReshapeOp, any, any)))(value)) value = value->producer()->operand(0);
  Value *product = nullptr, *bias = nullptr;
  const auto is_constant = [](const Value* x) { return x->constant() != nullptr; };
  const bool has_bias = commutative(kAddOp, capture(bias, is_constant), capture(product))(value);
  const auto matmul = MatmulOp::producer_of(has_bias ? product : value);
  if (!is_plain(matmul) || matmul.transpose_right() || !matmul.result()->sole_user()) return std::nullopt;
  const Weight* weights = matmul.right()->constant();
  if (!weights || weights->shape().size() != 2) return std::nullopt;
  if (has_bias && bias->constant()->shape() != Shape{weights->shape()[1]}) return std::nullopt;
  return Projection{matmul, has_bias ? bias : nullptr, value};
}

void fuse_projections(const Operation& attention) {
  const auto of_values = match_projection(attention.operand(2));
  if (!of_values) return;
  std::vector<Projection> parts;
  MatmulOp first = of_values->matmul;
  for (size_t i = 0; i < 3; ++i) {
    const auto part = match_projection(attention.operand(i));
    if (!part || part->matmul.left() != first.left() || &part->matmul->block() != &first->block()) continue;
    if (std::ranges::count(parts, part->result, &Projection::result) > 0) return;
    parts.push_back(*part);
    if (part->matmul->is_before(*first)) first = part->matmul;
  }
  if (parts.size() < 2) return;

  Builder b(*first.result()->producer());
  Terms weights, biases;
  for (const Projection& part : parts) {
    // The constants are copied, since the originals may not dominate the fused matmul.
    const Term& matrix = weights.emplace_back(b, constant(b, *part.matmul.right()->constant()));
    biases.push_back(part.bias ? matrix.with(constant(b, *part.bias->constant())) : matrix.filled({matrix.size(1)}, 0));
  }
  const Term fused = matmul(Term(b, first.left()), concat(weights, 1)) + concat(biases);
  int64_t begin = 0;
  for (const Projection& part : parts) {
    const int64_t end = begin + part.result->type().dim(-1).value();
    Value* slice = fused.slice(-1, begin, end);
    slice->set_name(part.result->name());
    part.result->replace_uses_with(slice);
    begin = end;
  }
}

}  // namespace

void raise_attention(Program& program) {
  apply_patterns(program.body(), {raise_matmul});
  for (const Operation* each : all_ops(program.body())) {
    if (each->is(kAttentionOp)) fuse_projections(*each);
  }
}

}  // namespace pirogue::tensor
