#include <algorithm>
#include <map>

#include "dialects/tensor/op_views.h"
#include "dialects/tensor/term.h"
#include "dialects/tensor/transforms/raise_transformers.h"
#include "dialects/tensor/transforms/scaled_product.h"
#include "pir/match.h"
#include "pir/walk.h"

namespace pirogue::tensor {
namespace {

using namespace match;

/// Takes a scale from before the ops that split the queries into heads.
void absorb_query_scale(Operation& attention) {
  Operation* user = &attention;
  while (one_use(either(op(kTransposeOp, any), op(kReshapeOp, any, any)))(user->operand(0))) {
    user = user->operand(0)->producer();
  }
  double scale = attention.attr(kScaleAttr);
  user->set_operand(0, strip_scale(user->operand(0), scale));
  attention.set_attr(kScaleAttr, scale);
}

/// `x @ weights + bias`, with constant weights and bias.
struct Projection {
  MatmulOp matmul;
  /// Null if there is none.
  Value* bias;
  Value* result;
};

/// Looks through the ops that split a projection into heads, rotate it, and append it to a cache.
std::optional<Projection> match_projection(Value* value) {
  while (const Operation* op = value->producer()) {
    if (!op->is(kTransposeOp) && !op->is(kReshapeOp) && !op->is(kRopeOp) && !op->is(kConcatOp)) break;
    value = op->is(kConcatOp) ? op->operands().back() : op->operand(0);
  }
  Value *product = nullptr, *bias = nullptr;
  const auto is_constant = [](const Value* x) { return x->constant() != nullptr; };
  const bool has_bias = commutative(kAddOp, capture(bias, is_constant), capture(product))(value);
  const auto matmul = MatmulOp::producer_of(has_bias ? product : value);
  if (!matmul || !is_matrices(matmul.left()) || matmul.transpose_left() || matmul.transpose_right() ||
      (has_bias && !matmul.result()->sole_user())) {
    return std::nullopt;
  }
  const Weight* weights = matmul.right()->constant();
  if (!weights || weights->shape().size() != 2) return std::nullopt;
  if (has_bias && bias->constant()->shape() != Shape{weights->shape()[1]}) return std::nullopt;
  return Projection{matmul, has_bias ? bias : nullptr, value};
}

/// The weights are joined at the top of the program, each from one constant, so that CSE shares the result between
/// layers with the same weights, as in ALBERT or the branches of a merged decoder.
class TopConstants {
 public:
  explicit TopConstants(Program& program) : b_(program.body().front()) {}

  Builder& builder() { return b_; }
  Term of(const Value* value) {
    const Weight& weight = *value->constant();
    Value*& known = constants_[{weight.has_data() ? weight.identity() : value, weight.shape()}];
    if (!known) known = constant(b_, weight);
    return {b_, known};
  }

 private:
  Builder b_;
  std::map<std::pair<const void*, Shape>, Value*> constants_;
};

void fuse(const Operation& attention, TopConstants& top) {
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
  top.builder().set_origin(b.origin());
  Terms weights, biases;
  for (const Projection& part : parts) {
    const Term& matrix = weights.emplace_back(top.of(part.matmul.right()));
    biases.push_back(part.bias ? top.of(part.bias) : matrix.filled({matrix.size(1)}, 0));
  }
  Term fused(b, b(kMatmulOp, {first.left(), concat(weights, 1)}));
  if (std::ranges::any_of(parts, &Projection::bias)) fused = fused + fused.with(concat(biases));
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

void fuse_projections(Program& program) {
  TopConstants top(program);
  for (Operation* op : all_ops(program.body())) {
    if (!op->is(kAttentionOp)) continue;
    absorb_query_scale(*op);
    fuse(*op, top);
  }
}

}  // namespace pirogue::tensor
