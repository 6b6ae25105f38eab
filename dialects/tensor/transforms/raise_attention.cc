#include <algorithm>
#include <cmath>

#include "dialects/tensor/ops.h"
#include "dialects/tensor/term.h"
#include "dialects/tensor/transforms/raise_transformers.h"
#include "dialects/tensor/transforms/scaled_product.h"
#include "pir/rewriter.h"
#include "pir/walk.h"

namespace pirogue::tensor {
namespace {

/// The op `name`, if it gives `value` to one reader alone.
const Operation* feeding(const Value* value, std::string_view name) {
  return value->sole_user() ? value->producer(name) : nullptr;
}

bool is_of_matrices(const Operation* matmul) {
  const auto is_matrix = [](const Value* x) { return x->type().has_rank() && x->type().rank() >= 2; };
  return matmul && std::ranges::all_of(matmul->operands(), is_matrix) && !matmul->attr(kTransposeLeftAttr);
}

/// `value` without the numbers that it was multiplied by, which go into `scale`. An extreme number stays where it is,
/// since the product might overflow or underflow without it.
Value* unscaled(Value* value, double& scale) {
  const ScaledProduct product(value);
  const bool is_moderate = std::abs(product.number) > 0x1p-16 && std::abs(product.number) < 0x1p16;
  if (!value->sole_user() || product.factors.size() != 1 || !is_moderate) return value;
  scale *= product.number;
  return product.factors[0];
}

/// What `value` is, with zeros in the place of its NaNs; or null.
const Value* without_nan(const Value* value) {
  const Operation* choice = feeding(value, kSelectOp);
  const Operation* test = choice ? feeding(choice->operand(0), kNotEqualOp) : nullptr;
  if (!test || constant_number(choice->operand(1)) != 0 ||
      !provably_same_shape(value->type(), choice->operand(2)->type())) {
    return nullptr;
  }
  const Value* x = choice->operand(2);
  return test->operand(0) == x && test->operand(1) == x && x->uses().size() == 3 ? x : nullptr;
}

bool raise(Rewriter& b, const Operation& op) {
  if (!op.is(kMatmulOp) || op.result()->dtype() != DType::F32 || !is_of_matrices(&op) || op.attr(kTransposeRightAttr)) {
    return false;
  }
  const Value* spoilt = without_nan(op.operand(0));
  const Operation* softmax = spoilt ? spoilt->producer(kSoftmaxOp) : feeding(op.operand(0), kSoftmaxOp);
  if (!softmax || &softmax->block() != &op.block()) return false;
  const Type& scores = softmax->result()->type();
  if (scores.axis(softmax->attr(kAxisAttr)) != scores.rank() - 1) return false;

  const Operation* sum = feeding(softmax->operand(0), kAddOp);
  for (size_t side = 0; side < (sum ? 2 : 1); ++side) {
    double scale = 1;
    const Operation* product = feeding(unscaled(sum ? sum->operand(side) : softmax->operand(0), scale), kMatmulOp);
    if (!is_of_matrices(product) || &product->block() != &op.block()) continue;
    const Term queries(b, unscaled(product->operand(0), scale)), keys(b, unscaled(product->operand(1), scale));
    Values operands = {queries, product->attr(kTransposeRightAttr) ? keys : keys.move_axis(-1, -2), op.operand(1)};
    if (sum) operands.push_back(sum->operand(1 - side));
    return b.replace(b(kAttentionOp, operands, {{kScaleAttr, scale}, {kDropsNanAttr, spoilt != nullptr}}));
  }
  return false;
}

/// `x @ weights + bias`, with both constant.
struct Projection {
  Operation* matmul;
  /// Null if there is none.
  Value* bias;
  Value* result;
};

/// That which `value` is, but for how it is cut into heads.
std::optional<Projection> projection_of(Value* value) {
  while (feeding(value, kTransposeOp) || feeding(value, kReshapeOp)) value = value->producer()->operand(0);
  const Operation* sum = value->producer(kAddOp);
  const size_t side = sum && sum->operand(0)->constant() ? 1 : 0;
  const Projection found = {(sum ? sum->operand(side) : value)->producer(kMatmulOp),
                            sum ? sum->operand(1 - side) : nullptr, value};
  if (!is_of_matrices(found.matmul) || found.matmul->attr(kTransposeRightAttr) ||
      !found.matmul->result()->sole_user()) {
    return std::nullopt;
  }
  const Weight* weights = found.matmul->operand(1)->constant();
  if (!weights || weights->shape().size() != 2) return std::nullopt;
  const bool has_plain_bias =
      !sum || (found.bias->constant() && found.bias->constant()->shape() == Shape{weights->shape()[1]});
  return has_plain_bias ? std::optional(found) : std::nullopt;
}

void join_projections(const Operation& attention) {
  const auto last = projection_of(attention.operand(2));
  if (!last) return;
  std::vector<Projection> parts;
  Operation* first = last->matmul;
  for (size_t i = 0; i < 3; ++i) {
    const auto part = projection_of(attention.operand(i));
    if (!part || part->matmul->operand(0) != first->operand(0) || &part->matmul->block() != &first->block()) continue;
    if (std::ranges::count(parts, part->matmul, &Projection::matmul) > 0) return;
    parts.push_back(*part);
    if (part->matmul->is_before(*first)) first = part->matmul;
  }
  if (parts.size() < 2) return;

  Builder b(*first);
  Terms weights, biases;
  for (const Projection& part : parts) {
    // Copies, since the others may stand later.
    const Term& matrix = weights.emplace_back(b, constant(b, *part.matmul->operand(1)->constant()));
    biases.push_back(part.bias ? matrix.with(constant(b, *part.bias->constant())) : matrix.filled({matrix.size(1)}, 0));
  }
  const Term all = matmul(Term(b, first->operand(0)), concat(weights, 1)) + concat(biases);
  int64_t begin = 0;
  for (const Projection& part : parts) {
    const int64_t end = begin + part.result->type().dim(-1).value();
    Value* own = all.slice(-1, begin, end);
    own->set_name(part.result->name());
    part.result->replace_uses_with(own);
    begin = end;
  }
}

}  // namespace

void raise_attention(Program& program) {
  rewrite(program.body(), raise);
  std::vector<const Operation*> found;
  walk(program.body(), [&](const Operation& op) {
    if (op.is(kAttentionOp)) found.push_back(&op);
  });
  for (const Operation* attention : found) join_projections(*attention);
}

}  // namespace pirogue::tensor
