#include <array>
#include <cmath>

#include "dialects/expr/expr.h"
#include "dialects/tensor/definitions.h"
#include "dialects/tensor/flow.h"

namespace pirogue::tensor {
namespace {

/// The operands of `tensor.masked_attention`, and then those that its gradient adds. A bias comes last in each.
enum Operand : uint8_t { kQueries, kKeys, kValues, kScale, kResult, kLogSumExp, kResultGradient };

/// The type of the result, and of one number for each row of the scores. `bias` is an index, perhaps of no operand.
std::pair<Type, Type> attention_types(const Inference& c, size_t bias) {
  const DType dtype = same_dtype(c, 0, c.operand_count());
  for (size_t i = 0; i < c.operand_count(); ++i) {
    if (!float_tensor(c, i).has_rank()) return {Type::unranked(dtype), Type::unranked(dtype)};
    if (i <= kValues && c.tensor(i).rank() < 2) fail("operand {} must have two axes or more, found {}", i, c.tensor(i));
  }
  const Type &queries = c.tensor(kQueries), &keys = c.tensor(kKeys), &values = c.tensor(kValues);
  const auto with_last = [](Dims dims, const Dim& rows, const Dim& columns) {
    dims[dims.size() - 2] = rows;
    dims.back() = columns;
    return dims;
  };
  const auto broadcast = [&](const Dims& a, const Dims& b) {
    return expr::broadcast_type(std::array{queries.with_dims(a), queries.with_dims(b)}, dtype).dims();
  };
  if (provably_different(queries.dim(-1), keys.dim(-1))) fail("{} and {} differ in width", queries, keys);
  Dims scores = broadcast(with_last(queries.dims(), queries.dim(-2), 1), with_last(keys.dims(), 1, keys.dim(-2)));
  if (bias < c.operand_count()) scores = broadcast(scores, c.tensor(bias).dims());
  if (provably_different(scores.back(), values.dim(-2))) fail("{} keys do not match {}", scores.back(), values);
  scores.back() = 1;
  return {Type::tensor(dtype, broadcast(scores, with_last(values.dims(), 1, values.dim(-1)))),
          Type::tensor(dtype, {scores.begin(), scores.end() - 1})};
}

void infer_attention(Inference& c) { c.add_result(attention_types(c, kValues + 1).first); }

Values expand_attention(Builder& b, const Operation& op) {
  const Terms x = terms_of(b, op.operands());
  const Term scores = matmul(x[kQueries], x[kKeys], true) * op.attr(kScaleAttr);
  const Term weights = (x.size() > kValues + 1 ? scores + x.back() : scores).apply(kSoftmaxOp);
  return {matmul(op.attr(kDropsNanAttr) ? select(is_nan(weights), 0, weights) : weights, x[kValues])};
}

/// `tensor.masked_attention`, or its gradient.
struct MaskedAttention {
  MaskedAttention(Builder& b, const Operation& op)
      : x(terms_of(b, op.operands())), has_bias(x.size() > op.def().operands.min), is_causal(op.attr(kCausalAttr)) {}

  Term causally_masked(const Term& scores) const {
    return is_causal ? select(x[kKeys].places(-2) <= x[kQueries].places(-2).unsqueeze({1}), scores, -INFINITY) : scores;
  }
  Term scores() const {
    const Term scaled = matmul(x[kQueries], x[kKeys], true) * x[kScale];
    return causally_masked(has_bias ? scaled + x.back() : scaled);
  }

  Terms x;
  bool has_bias, is_causal;
};

void check_scale(const Inference& c) {
  if (!compatible(c.tensor(kScale), c.tensor(kScale).with_dims({}))) fail("the scale must have rank 0");
}

void infer_masked(Inference& c) {
  check_scale(c);
  const auto [result, log_sum_exp] = attention_types(c, kScale + 1);
  c.add_result(result);
  c.add_result(log_sum_exp);
}

Values expand_masked(Builder& b, const Operation& op) {
  const MaskedAttention attention(b, op);
  const Term scores = attention.scores(), highest = scores.reduce(Reduction::Max, {-1});
  const Term shift = select(highest == -INFINITY, 0, highest), powers = exp(scores - shift);
  const Term sum = powers.reduce(Reduction::Sum, {-1}), total = select(sum == 0, 1, sum);
  return {matmul(powers / total, attention.x[kValues]), (shift + log(total)).squeeze({-1})};
}

// Without the log-sum-exp, this is `tensor.attention` with the masks as its bias. The two differ only where that gives
// a NaN or an infinity, as for a NaN in a key that is causally masked, so the expansion runs then.
bool simplify_masked(Rewriter& b, Operation& op) {
  if (!op.result(1)->uses().empty() || op.result()->dtype() != DType::F32) return replace_by_expansion(b, op);
  const MaskedAttention attention(b, op);
  const Terms& x = attention.x;
  const auto scale = constant_number(x[kScale]);
  Terms operands = {scale ? x[kQueries] : x[kQueries] * x[kScale], x[kKeys], x[kValues]};
  std::optional<Term> is_fully_masked;
  if (attention.has_bias) {
    const Term bias = attention.causally_masked(x.back().broadcast({1}));
    is_fully_masked = bias.reduce(Reduction::Max, {-1}) == -INFINITY;
    operands.push_back(select(*is_fully_masked, 0, bias));
  } else if (attention.is_causal) {
    operands.push_back(attention.causally_masked(x[kQueries].like(0)));
  }
  const Term fused = Term::build(kAttentionOp, operands, {{kScaleAttr, scale.value_or(1)}});
  Value* result = cond(
      is_not_finite(fused.total(Reduction::Sum)), [&] { return Terms{fused.with(expand_masked(b, op)[0])}; },
      [&] { return Terms{is_fully_masked ? select(*is_fully_masked, 0, fused) : fused}; })[0];
  return b.replace({result, result});
}

void infer_masked_gradient(Inference& c) {
  check_scale(c);
  const auto [result, log_sum_exp] = attention_types(c, kResultGradient + 1);
  for (const size_t i : {kResult, kLogSumExp, kResultGradient}) {
    const Type& wanted = i == kLogSumExp ? log_sum_exp : result;
    if (!compatible(c.tensor(i), wanted)) fail("operand {} must be {}, found {}", i, wanted, c.tensor(i));
  }
  for (const size_t i : {kQueries, kKeys, kValues}) c.add_result(c.tensor(i));
}

Values expand_masked_gradient(Builder& b, const Operation& op) {
  const MaskedAttention attention(b, op);
  const Terms& x = attention.x;
  const Term dy = x[kResultGradient], weights = exp(attention.scores() - x[kLogSumExp].unsqueeze({-1}));
  const Term of_scores =
      weights * (matmul(dy, x[kValues], true) - (dy * x[kResult]).reduce(Reduction::Sum, {-1})) * x[kScale];
  const Attributes transposed = {{kTransposeLeftAttr, true}};
  return {sum_to(matmul(of_scores, x[kKeys]), x[kQueries]),
          sum_to(of_scores.apply(kMatmulOp, {x[kQueries]}, transposed), x[kKeys]),
          sum_to(weights.apply(kMatmulOp, {dy}, transposed), x[kValues])};
}

}  // namespace

void add_attention_ops(Dialect& dialect) {
  dialect.ops.push_back({.name = kAttentionOp,
                         .operands = {3, 4},
                         .attrs = {{kScaleAttr, 1.0}, {kDropsNanAttr, false}},
                         .infer = infer_attention,
                         .expand = expand_attention,
                         .is_sensitive = always,
                         .operand_names = {"queries", "keys", "values", "bias"},
                         .summary = "`softmax(scale * queries @ transpose(keys) + bias) @ values`. With `drops_nan`, a "
                                    "query whose weights are NaN, as when it is fully masked, gives zeros."});
  dialect.ops.push_back(
      {.name = kMaskedAttentionOp,
       .operands = {4, 5},
       .attrs = {{kCausalAttr, false}},
       .infer = infer_masked,
       .simplify = simplify_masked,
       .expand = expand_masked,
       .is_sensitive = always,
       .operand_names = {"queries", "keys", "values", "scale", "bias"},
       .summary = "As `attention`, and also gives the log-sum-exp of each query's scores. With `causal`, query i sees "
                  "keys 0 to i. A fully masked query gives zeros, and other NaNs propagate."});
  dialect.ops.push_back({.name = kMaskedAttentionGradientOp,
                         .operands = {7, 8},
                         .attrs = {{kCausalAttr, false}},
                         .infer = infer_masked_gradient,
                         .simplify = replace_by_expansion,
                         .expand = expand_masked_gradient,
                         .is_sensitive = always,
                         .operand_names = {"queries", "keys", "values", "scale", "y", "log_sum_exp", "dy", "bias"},
                         .summary = "The gradients of the queries, keys and values of a `masked_attention`, from its "
                                    "results and the gradient of the first."});
}

}  // namespace pirogue::tensor
